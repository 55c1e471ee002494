#!/bin/sh
# Tell the agent of each migration that has no way back.
cd "$(dirname "$0")/../.." || exit 0
missing=$(grep -L '^-- rollback:' migrations/*.sql)
[ -z "$missing" ] && exit 0
echo "Add a '-- rollback:' line to: $missing" >&2
exit 2

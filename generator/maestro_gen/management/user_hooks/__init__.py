"""`maestro hooks`: the guard as a user-level or managed hook, for conversations that no project's own hook reaches."""

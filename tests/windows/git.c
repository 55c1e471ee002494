/* No git is packaged for Wine. This one sends its call to the tests, which run Linux's git: see harness/wine.py. */
#include <winsock2.h>
#include <fcntl.h>
#include <io.h>
#include <stdio.h>
#include <wchar.h>

static SOCKET tests;
static char buffer[1 << 16];

static void put(const void *data, int size) {
  send(tests, (char *)&size, sizeof size, 0);
  send(tests, data, size, 0);
}

static int number(void) {
  int value = 255;
  recv(tests, (char *)&value, sizeof value, MSG_WAITALL);
  return value;
}

static void relay(int to) {
  for (int left = number(), got; left > 0; left -= got) {
    if ((got = recv(tests, buffer, min(left, (int)sizeof buffer), 0)) <= 0) exit(255);
    _write(to, buffer, got);
  }
}

int wmain(int count, wchar_t **arguments, wchar_t **variables) {
  WSADATA unused;
  WSAStartup(0x202, &unused);
  struct sockaddr_in address = {AF_INET, htons(atoi(getenv("TESTS_GIT_PORT")))};
  address.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
  tests = socket(AF_INET, SOCK_STREAM, 0);
  if (connect(tests, (struct sockaddr *)&address, sizeof address)) return 255;
  for (int stream = 0; stream < 3; stream++) _setmode(stream, _O_BINARY);

  arguments[0] = _wgetcwd(NULL, 0);
  for (int at = 0; at < count; at++) put(arguments[at], 2 * wcslen(arguments[at]) + 2);
  put("", 0);
  for (; *variables; variables++) put(*variables, 2 * wcslen(*variables) + 2);
  put("", 0);
  if (number()) /* it wants the input */
    for (int got; (got = _read(0, buffer, sizeof buffer)) > 0;) put(buffer, got);
  put("", 0);
  relay(1);
  relay(2);
  return number();
}

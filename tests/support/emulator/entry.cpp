// Wraps the kernel RNNOPS_ENTRY of RNNOPS_SOURCE so that threads.cpp can call it.

#include RNNOPS_SOURCE

template <class A>
void call(void (*kernel)(const A&), void** p) {
  kernel(*static_cast<A*>(p[0]));
}

template <class A, class B>
void call(void (*kernel)(const A&, const B&), void** p) {
  kernel(*static_cast<A*>(p[0]), *static_cast<B*>(p[1]));
}

template <class... Arguments>
int size_of(void (*)(const Arguments&...)) {
  return (sizeof(Arguments) + ...);
}

extern "C" void entry(void** parameters) { call(rnnops::RNNOPS_ENTRY, parameters); }
extern "C" int argument_bytes() { return size_of(rnnops::RNNOPS_ENTRY); }

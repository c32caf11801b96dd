#include "huge.h"

void mark(long i) { huge[i << 30] = i + 1; }

#include "slabs.h"

int main(void) { run_stencil(SIZE, wave_row); }

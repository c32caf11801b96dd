#include "slabs.h"

int main(void) { run_stencil((long)SIZE * SIZE, heat_plane); }

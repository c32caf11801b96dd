void store(int *target, int value) {
  *target = value;
}

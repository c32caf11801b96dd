// RUN: rm -rf %t.locales && mkdir %t.locales && localedef -i de_DE -f ISO-8859-1 %t.locales/latin
// RUN: omr-cc -O2 %s -o %t
// RUN: env LOCPATH=%t.locales OMR_ENGINE=processes OMR_STRICT=1 %t | FileCheck %s
// CHECK: 117 letters
#include <ctype.h>
#include <locale.h>
#include <stdio.h>

int main(void) {
  int letters = 0;
  setlocale(LC_ALL, "latin");
#pragma omp mapreduce for reduction(+ : letters)
  for (int code = 0; code < 256; code++) letters += !!isalpha(code);
  printf("%d letters\n", letters);
}

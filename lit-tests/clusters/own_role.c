// A node signs its requests to S3 with its own role, and not with the host's. S3 and the roles' services are imitated.
// RUN: rm -rf %t; mkdir %t; omr-cc -O2 %s -o %t/program
// RUN: echo a > %t.hosts; printf host > %t/host; printf node > %t/node
// RUN: export NODE_TOKEN=%t/node AWS_WEB_IDENTITY_TOKEN_FILE=%t/host AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE=%t/host
// DEFINE: %{run} = %python %S/Inputs/with_s3.py %t env PATH=%S/Inputs/own_role:$PATH %t/program | FileCheck %s
// CHECK: signed by: host node{{$}}

// A web identity.
// RUN: %on_nodes env AWS_ROLE_ARN=arn:aws:iam::0:role/test %{run}

// A container's role, which counts when the web identity lacks AWS_ROLE_ARN.
// RUN: %on_nodes %{run}
#include <omr.h>

int main(void) {
  int *cells = omr_data(int, "cells", OMR_CREATE, 100);
#pragma omp mapreduce for
  for (int i = 0; i < 100; i++) cells[i] = i;
  return cells[99] != 99;
}

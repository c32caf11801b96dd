// RUN: %like_openmp %s -lgsl -lgslcblas
// RUN: %like_openmp %s -lgsl -Wl,--no-as-needed -lblas --levels=-O2 -DFAILING --at-home 1
// RUN: env GSL_RNG_SEED=7 %like_openmp %s -lgsl -lgslcblas --levels=-O2 -DSEEDED --falls-back OMR308
// GSL calls back, and calls its own functions through tables in the host's memory. Its settings stay the host's.
#include <gsl/gsl_blas.h>
#include <gsl/gsl_errno.h>
#include <gsl/gsl_integration.h>
#include <gsl/gsl_odeiv2.h>
#include <gsl/gsl_randist.h>
#include <gsl/gsl_rng.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#ifdef FAILING
#define FAILING_TASK 25
#else
#define FAILING_TASK -1
#endif

static int oscillator(double t, const double y[], double slope[], void *damping) {
  slope[0] = y[1], slope[1] = -y[0] + *(double *)damping * y[1] * (1 - y[0] * y[0]);
  return GSL_SUCCESS;
}
static double bell(double x, void *width) { return exp(-x * x / *(double *)width); }

int main(void) {
  double ends[40] = {0}, draws[40] = {0}, areas[40] = {0};
#ifdef SEEDED
  gsl_rng_default_seed = atoi(getenv("GSL_RNG_SEED"));
#pragma omp mapreduce for
  for (int i = 0; i < 40; i++) {
    gsl_rng *generator = gsl_rng_alloc(gsl_rng_mt19937);
    draws[i] = gsl_rng_uniform(generator);
    gsl_rng_free(generator);
  }
#else
  gsl_set_error_handler_off();
#pragma omp mapreduce for
  for (int i = 0; i < 40; i++) {
    double damping = i / 10.0, t = 0, y[2] = {1, 0};
    gsl_odeiv2_system system = {oscillator, NULL, 2, &damping};
    gsl_odeiv2_driver *driver = gsl_odeiv2_driver_alloc_y_new(&system, gsl_odeiv2_step_rk8pd, 1e-6, 1e-6, 0);
    gsl_odeiv2_driver_apply(driver, &t, 10, y);
    gsl_odeiv2_driver_free(driver);
    ends[i] = y[0];
  }
#pragma omp mapreduce for
  for (int i = 0; i < 40; i++) {
    gsl_rng *generator = gsl_rng_alloc(gsl_rng_mt19937);
    gsl_rng_set(generator, i + 1);
    draws[i] = gsl_ran_gaussian(generator, 1) + gsl_rng_uniform(generator);
    // Its last digits tell one BLAS from another.
    gsl_vector *steps = gsl_vector_alloc(100);
    for (int k = 0; k < 100; k++) gsl_vector_set(steps, k, gsl_rng_uniform(generator));
    draws[i] *= gsl_blas_dnrm2(steps);
    gsl_vector_free(steps), gsl_rng_free(generator);
  }
#pragma omp mapreduce for
  for (int i = 0; i < 40; i++) {
    double width = i + 1, error;
    gsl_function function = {bell, &width};
    gsl_integration_workspace *space = gsl_integration_workspace_alloc(100);
    gsl_integration_qags(&function, 0, 3, 0, i == FAILING_TASK ? 0 : 1e-7, 100, space, &areas[i], &error);
    gsl_integration_workspace_free(space);
  }
#endif
  for (int i = 0; i < 40; i++) printf("%a %a %a\n", ends[i], draws[i], areas[i]);
}

//! BLAS, LAPACK and GSL, whose functions workers may call without the user's word.

use crate::is_listed;

/// A routine's name is its precision, then mostly the kind of matrix and the operation.
const MATRICES: &str = "bd gb ge gg gt hb he hp hs or op pb po pp pt sb sp st sy tb tp tr un up";
/// Those that take a function, such as `es`, are left out.
const OPERATIONS: &str = "mm mv r r2 r2k rc rk ru sm sv svx trf trs tri con rfs equ ev evd evr evx gv gvd gvx svd sdd sqr \
    ls lsd lss lsy qrf qp3 lqf qlf rqf gqr mqr glq mlq hrd trd brd bal bak eqr";
const OTHER_ROUTINES: &str = "asum axpy copy dot dotc dotu nrm2 rot rotg scal swap lacpy lamch lange lanhe lansy larnv lascl laset laswp";

fn is_routine(name: &str) -> bool {
    name.strip_prefix(['s', 'd', 'c', 'z']).is_some_and(|rest| {
        is_listed(OTHER_ROUTINES, rest)
            || rest.split_at_checked(2).is_some_and(|(matrix, operation)| {
                is_listed(MATRICES, matrix) && is_listed(OPERATIONS, operation)
            })
    })
}

/// These use the arrays that they are given, and follow no pointer.
pub fn is_linear_algebra(name: &str) -> bool {
    name.strip_suffix('_').or(name.strip_prefix("LAPACKE_")).is_some_and(is_routine)
        || is_listed("cblas_* i?amax_ dznrm2_ scnrm2_ zdscal_ csscal_", name)
}

/// These count as vouched for. The rest of GSL prints, uses files, changes the library's own settings, or, in the
/// nonlinear fits, compares a pointer that it is given with one of its own, which is another on a worker.
pub fn is_stateless_gsl(name: &str) -> bool {
    const WITH_STATE: &str = "gsl_set_* gsl_stream_* gsl_message gsl_error gsl_ieee_* gsl_rng_env_setup gsl_test* \
        gsl_siman_* gsl_ntuple_* gsl_monte_vegas_* gsl_multifit_nlinear_* gsl_multilarge_nlinear_*";
    name.starts_with("gsl_")
        && !is_listed(WITH_STATE, name)
        && !["print", "_fread", "_fwrite", "_fscanf"].iter().any(|part| name.contains(part))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_libraries_own_names_count() {
        assert!(
            ["dgesv_", "zheevd_", "dger_", "LAPACKE_dpotrf", "idamax_"].into_iter().all(is_linear_algebra)
        );
        assert!(!["stress_", "sorter_", "dgees_", "dgesv"].into_iter().any(is_linear_algebra));
        assert!(is_stateless_gsl("gsl_rng_alloc") && !is_stateless_gsl("gsl_matrix_fprintf"));
    }
}

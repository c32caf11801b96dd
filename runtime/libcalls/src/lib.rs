//! What is known about the functions of the C and C++ libraries, and a few others.
//!
//! The pass uses this to decide whether a region that calls a function can run on workers, and what memory the call
//! writes. On a worker, a call normally goes to the node's own copy of the library.
//!
//! # Adding a function
//!
//! 1. Add its symbol name, mangled for C++, to the row of `TABLE` with the right [`Call`]. The first match counts, so
//!    put it above any wildcard that also matches. A math function with `f` and `l` forms goes in `MATH`,
//!    `COMPLEX_MATH` or `MATH_WITH_OUTPUTS` instead, and a stateless function of another library in `FOREIGN`. A
//!    `writes` mask has bit `n` set if argument `n` is written through. The pass trusts it, so it must miss none.
//! 2. Add it to `PORTABLE` if x86-64 code may call its aarch64 version, to [`reads_clock`] if it reads the time, and to
//!    [`takes_stream`] if its first argument is a C++ stream.
//! 3. If it reads through a pointer, say how far in `pass/src/analysis/reading.rs`, so that a watch on it is exact.
//! 4. If the node's own version would be wrong, write an `extern "C"` function with the same signature in
//!    `runtime/task/src/libcalls`, and bind the name to it in `own_function` in `runtime/task/src/loader/imports.rs`.
//!    That is needed if it prints to a standard stream that it is not passed, ends the program, reads a clock, or gives
//!    the kernel a pointer to the program's memory, which a worker may not have fetched. A new [`Call::Allocate`] or
//!    [`Call::Reallocate`] needs one too, so that its allocations are tracked.
//! 5. Stable Rust cannot define a variadic function. To replace one, have `pass/src/transform/extract/calls.rs` rewrite
//!    the call, as it does for `printf`.
//! 6. A worker has none of the hidden state that the program gave its C library, such as a time zone. If the function
//!    depends on any, send that in `Surroundings` in `runtime/protocol/src/worker.rs`, or refuse the entry in
//!    `runtime/host/src/region/library_state.rs`. A function that must ask the host each time is [`Call::Served`]: add
//!    it to [`files`] or `QUESTIONS`, and its worker's version to `replacement` in `runtime/worker/src/files/mod.rs`.
//! 7. Add a case to the tests at the end of this file, and the function to the table of calls in `docs/regions.md`.
//!
//! Most functions need only the first and the last step.

pub mod files;
pub mod numerical;
pub mod printf;

/// How a call can run away from the host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Call {
    /// Arithmetic on its arguments, of small and fixed cost.
    Math,
    /// Has no state of its own. It writes through the arguments whose bits are set.
    Stateless {
        writes: u32,
    },
    /// Like `Stateless`, but it may also return or store pointers to memory that the library allocates or keeps, as
    /// `strdup` and `std::string::append` do. On a worker that memory is the worker's own, so the pass must know where
    /// such pointers may go.
    Owning {
        writes: u32,
    },
    /// Calls the comparison function at this argument position, and writes through the first argument if `sorts`.
    Comparing {
        comparison: u32,
        sorts: bool,
    },
    Allocate,
    Reallocate,
    Free,
    /// Writes text to the `FILE *` that is this argument.
    Print {
        file: u32,
    },
    /// Writes text to `stdout`.
    PrintStandard,
    /// Works on a [file](files), or is one of the `QUESTIONS`, so a worker asks the host. It writes plain data through
    /// the arguments whose bits are set.
    Served {
        writes: u32,
    },
    /// Ends the program.
    End,
    /// Works on the host only, but most programs never reach it.
    HostIfReached,
    /// Depends on state that only the host has, named here.
    HostBound(&'static str),
}

const ALL: u32 = u32::MAX;

/// The forms of `operator new` that a program usually replaces. The other forms call these.
pub const OPERATOR_NEW: &str = "_Znwm _Znam";

/// The functions that count the calling thread's uncaught exceptions.
pub const EXCEPTION_COUNTERS: &str = "_ZSt18uncaught_exceptionv _ZSt19uncaught_exceptionsv";

/// The functions whose answer depends on the host's process. The last ones write through their first or second argument.
const QUESTIONS: [(u32, &str); 3] = [
    (0, "getpid getuid clock isatty sysconf"),
    (0b01, "gethostname mktime strftime"),
    (0b10, "getrusage localtime_r gmtime_r"),
];

/// Real math functions. Each also exists with the suffixes `f` and `l`.
const MATH: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil copysign cos cosh erf erfc exp exp10 exp2 expm1 \
    fabs fdim finite floor fma fmax fmin fmod hypot ilogb isinf isnan j0 j1 jn ldexp lgamma llrint llround log log10 \
    log1p log2 logb lrint lround nearbyint nextafter nexttoward pow remainder rint round roundeven scalbln scalbn sin \
    sinh sqrt tan tanh tgamma trunc y0 y1 yn __fpclassify __isinf __isnan __finite __signbit";
const COMPLEX_MATH: &str = "cabs cacos cacosh carg casin casinh catan catanh ccos ccosh cexp cimag clog conj cpow cproj \
    creal csin csinh csqrt ctan ctanh";
const MATH_WITH_OUTPUTS: &str = "frexp modf remquo sincos";

/// Functions of other libraries that are known to keep no state: zlib's one-shot calls, and GSL's special and
/// distribution functions.
const FOREIGN: &str = "adler32 adler32_z crc32 crc32_z compress compress2 compressBound uncompress uncompress2 \
    gsl_sf_* gsl_cdf_*";

/// Besides real math, the functions that take only pointers and integers, and mean the same on x86-64 and aarch64.
const PORTABLE: &str = "abs labs llabs ffs ffsl ffsll bcmp bzero memchr memcpy memmove mempcpy memset strlen strnlen \
    __memcpy_chk __memmove_chk __memset_chk malloc calloc realloc aligned_alloc memalign free _Znwm _Znam _ZdlPv* \
    _ZdaPv* exit _exit _Exit abort __assert_fail __errno_location __gxx_personality_v0 __gcc_personality_v0 \
    __cxa_begin_catch __cxa_throw_bad_array_new_length __cxa_pure_virtual _ZSt9terminatev _ZSt17__throw_bad_allocv \
    _ZSt20__throw_length_errorPKc _ZSt28__throw_bad_array_new_lengthv _ZSt24__throw_out_of_range_fmtPKcz \
    _ZSt25__throw_bad_function_callv erand48 jrand48 nrand48 rand_r";

/// Each kind of call with its patterns, separated by spaces; see [`matches()`]. The first match counts.
const TABLE: &[(Call, &str)] = &[
    (
        Call::Math,
        "abs labs llabs imaxabs div ldiv lldiv ffs ffsl ffsll htonl htons ntohl ntohs fegetround \
         __mulsc3 __muldc3 __mulxc3 __multc3 __divsc3 __divdc3 __divxc3 __divtc3 \
         isalnum isalpha isascii isblank iscntrl isdigit isgraph islower isprint ispunct isspace isupper isxdigit \
         tolower toupper towlower towupper iswalpha iswdigit iswspace \
         __errno_location __ctype_b_loc __ctype_tolower_loc __ctype_toupper_loc",
    ),
    (
        Call::Stateless { writes: 0 },
        "atof atoi atol atoll bcmp memchr memcmp memmem memrchr nan nanf nanl rawmemchr strcasecmp strcasestr strchr \
         strchrnul strcmp strcoll strcspn strlen strncasecmp strncmp strnlen strpbrk strrchr strspn strstr wcschr \
         wcscmp wcslen wmemchr wmemcmp getenv secure_getenv sleep usleep sched_yield difftime \
         __dynamic_cast __cxa_begin_catch __cxa_end_catch __cxa_rethrow __cxa_get_exception_ptr __cxa_free_exception \
         __cxa_bad_cast __cxa_bad_typeid __cxa_pure_virtual __cxa_throw_bad_array_new_length __cxa_call_unexpected \
         __cxa_thread_atexit __cxa_throw __gxx_personality_v0 __gcc_personality_v0 _ZSt9terminatev _ZSt18uncaught_exceptionv \
         _ZSt19uncaught_exceptionsv _ZSt11_Hash_bytesPKvmm _ZSt18_Rb_tree_increment* _ZSt18_Rb_tree_decrement* \
         _ZNSaI* _ZNSt6chrono3_V212system_clock3nowEv _ZNSt6chrono3_V212steady_clock3nowEv",
    ),
    (
        Call::Stateless { writes: 1 },
        "bzero explicit_bzero memccpy memcpy memmove mempcpy memset stpcpy stpncpy strcat strcpy strncat strncpy \
         strxfrm wcscpy wmemcpy wmemmove wmemset snprintf sprintf vsnprintf vsprintf __memcpy_chk __memmove_chk \
         __memset_chk __snprintf_chk __sprintf_chk __strcat_chk __strcpy_chk __strncat_chk __strncpy_chk \
         __vsnprintf_chk __vsprintf_chk erand48 jrand48 nrand48 rand_r time gettimeofday strsep",
    ),
    (Call::Stateless { writes: 0b101 }, "strtok_r"),
    (Call::Stateless { writes: 0b011 }, "_ZSt8to_charsPcS_*"),
    (Call::Stateless { writes: 0b100 }, "_ZSt10from_charsPKcS0_R*"),
    // These are `const`, but change a `mutable` field.
    (Call::Stateless { writes: 1 }, "_ZNKSt8__detail20_Prime_rehash_policy*"),
    (
        Call::Stateless { writes: !1 },
        "strtod strtof strtol strtold strtoll strtoul strtoull strtoimax strtoumax __isoc23_strto* sscanf \
         __isoc99_sscanf __isoc23_sscanf lgamma_r lgammaf_r lgammal_r nanosleep clock_gettime \
         srand48_r",
    ),
    (Call::Stateless { writes: ALL }, "bcopy drand48_r lrand48_r mrand48_r erand48_r jrand48_r nrand48_r"),
    (Call::Comparing { comparison: 3, sorts: true }, "qsort qsort_r"),
    (Call::Comparing { comparison: 4, sorts: false }, "bsearch"),
    (Call::Allocate, "malloc calloc aligned_alloc memalign _Znwm _Znam _Zn?mRKSt9nothrow_t"),
    (Call::Reallocate, "realloc"),
    (Call::Free, "free _ZdlPv* _ZdaPv*"),
    (Call::Print { file: 0 }, "fprintf vfprintf __fprintf_chk __vfprintf_chk fflush"),
    (Call::Print { file: 1 }, "fputs fputc putc fputs_unlocked fputc_unlocked"),
    (Call::Print { file: 3 }, "fwrite fwrite_unlocked"),
    (Call::PrintStandard, "printf vprintf __printf_chk __vprintf_chk puts putchar perror"),
    (Call::End, "exit _exit _Exit abort __assert_fail"),
    (Call::HostIfReached, "__cxa_guard_acquire __cxa_guard_release __cxa_guard_abort __cxa_atexit"),
    (
        Call::HostBound("a random number generator's hidden state"),
        "rand srand random srandom drand48 lrand48 mrand48 srand48 seed48 lcong48 initstate setstate",
    ),
    (
        Call::HostBound("the host's open files"),
        "openat freopen getchar scanf __isoc99_scanf dprintf send recv _ZNSt12__basic_fileIcE8sys_open*",
    ),
    (
        Call::Owning { writes: 0b11 },
        "getline getdelim __getdelim _ZNSt9basic_iosI?St11char_traitsI?EE5imbueE*",
    ),
    (
        Call::HostBound("the host's locks and threads"),
        "pthread_* sem_* mtx_* cnd_* thrd_* __atomic_* _ZNSt6thread*",
    ),
    (
        Call::HostBound("the host's process"),
        "getppid gettid sched_getcpu fork system popen signal sigaction raise kill atexit setenv \
         putenv unsetenv setlocale syscall dlopen dlsym strtok localtime gmtime ctime asctime \
         fesetround fesetenv fetestexcept feclearexcept _ZNSt6locale6globalERKS_",
    ),
    (
        Call::Owning { writes: 0 },
        "strdup strndup strerror __cxa_allocate_exception _Znwm* _Znam* _ZSt9use_facet* \
         _ZSt9has_facet* _ZSt15__try_use_facet* _ZNKSt7__cxx11* _ZNKSt5ctype* _ZNKSt7num_put* _ZNKSt9basic_ios* \
         _ZNKSt9exception* _ZNKSt9bad_alloc* _ZNKSt8bad_cast* _ZNKSt11logic_error* _ZNKSt13runtime_error* \
         _ZNKSt9type_info* _ZNK10__cxxabiv1* _ZNKSt15basic_streambuf* \
         _ZSt??__throw_* _ZSt21__glibcxx_assert_fail*",
    ),
    (
        Call::Owning { writes: 1 },
        "posix_memalign asprintf _ZNSo* _ZSt16__ostream_insert* _ZStlsI* _ZSt4endl* _ZSt5flush* _ZNSt9basic_ios* \
         _ZNSt8ios_base?2Ev _ZNSt6locale* _ZNSt9exception* _ZNSt9bad_alloc* _ZNSt8bad_cast* _ZNSt11logic_error* \
         _ZNSt13runtime_error* _ZNSt12domain_error* _ZNSt12length_error* _ZNSt12out_of_range* _ZNSt11range_error* \
         _ZNSt14overflow_error* _ZNSt15underflow_error* _ZNSt16invalid_argument*",
    ),
    (
        Call::Owning { writes: ALL },
        "_ZNSt7__cxx1112basic_string* _ZNSt7__cxx1115basic_stringbuf* _ZNSt7__cxx1118basic_stringstream* \
         _ZNSt7__cxx1119basic_?stringstream* _ZStplI* _ZNSi* _ZNSd* _ZStrsI* _ZSt7getline* _ZNSt15basic_streambuf* \
         _ZSt29_Rb_tree_insert_and_rebalance* _ZSt28_Rb_tree_rebalance_for_erase* _ZNSt8__detail15_List_node_base*",
    ),
];

/// Whether `name` fits `pattern`, where `?` is any character and a final `*` any ending.
pub fn matches(pattern: &str, name: &str) -> bool {
    let stem = pattern.strip_suffix('*');
    let length_fits = stem.map_or(pattern.len() == name.len(), |stem| stem.len() <= name.len());
    length_fits
        && stem
            .unwrap_or(pattern)
            .bytes()
            .zip(name.bytes())
            .all(|(wanted, got)| wanted == got || wanted == b'?')
}

/// Whether `name` fits one of the patterns, which are separated by spaces.
pub fn is_listed(patterns: &str, name: &str) -> bool {
    patterns.split_ascii_whitespace().any(|pattern| matches(pattern, name))
}

/// Whether a function's first argument is a C++ stream, which only works in the process that made it.
pub fn takes_stream(name: &str) -> bool {
    let stems = [
        "_ZNSo",
        "_ZNSi",
        "_ZSt16__ostream_insert",
        "_ZStlsI",
        "_ZStrsI",
        "_ZSt4endl",
        "_ZSt5flush",
        "_ZSt7getline",
        "_ZNSt9basic_ios",
        "_ZNSt15basic_streambuf",
    ];
    stems.iter().any(|stem| name.starts_with(stem)) || is_listed(files::STREAM_MEMBERS, name)
}

pub fn reads_clock(name: &str) -> bool {
    const INTRINSICS: &str = "llvm.readcyclecounter llvm.readsteadycounter llvm.x86.rdtsc* llvm.x86.rdpid llvm.x86.rdrand* llvm.x86.rdseed*";
    if is_listed(INTRINSICS, name) {
        return true;
    }
    is_listed("time gettimeofday clock_gettime clock getrusage omp_get_wtime _ZNSt6chrono3_V2*", name)
}

pub fn is_safe_foreign(name: &str) -> bool {
    is_listed(FOREIGN, name) || numerical::is_linear_algebra(name) || is_listed(files::COMPRESSED, name)
}

/// Whether code that was compiled for x86-64 may call an aarch64 node's function of this name.
pub fn is_portable(name: &str) -> bool {
    // `nexttoward` takes a `long double`.
    let is_real_math =
        |word: &str| word != "nexttoward" && [Some(name), name.strip_suffix('f')].contains(&Some(word));
    [MATH, MATH_WITH_OUTPUTS].into_iter().flat_map(str::split_ascii_whitespace).any(is_real_math)
        || is_listed(PORTABLE, name)
}

/// Classifies a function of the C or C++ library. Returns `None` for any other, including those in `FOREIGN`.
pub fn classify(name: &str) -> Option<Call> {
    let stems = [Some(name), name.strip_suffix(['f', 'l'])];
    let is_among = |list: &str| list.split_ascii_whitespace().any(|word| stems.contains(&Some(word)));
    if is_among(MATH) || is_among(COMPLEX_MATH) {
        return Some(Call::Math);
    }
    if is_among(MATH_WITH_OUTPUTS) {
        return Some(Call::Stateless { writes: ALL });
    }
    if matches("_ZNKSt7__cxx1112basic_stringI?St11char_traitsI?ESaI?EE4copyE*", name) {
        return Some(Call::Stateless { writes: 2 });
    }
    // Of the string's members only these change their second argument.
    if name.starts_with("_ZNSt7__cxx1112basic_string")
        && !["swap", "EOS4_", "_M_create"].iter().any(|part| name.contains(part))
    {
        return Some(Call::Owning { writes: 1 });
    }
    let row = TABLE.iter().find(|(_, patterns)| is_listed(patterns, name));
    let question = || QUESTIONS.iter().find(|(_, names)| is_listed(names, name)).map(|&(writes, _)| writes);
    let served = || files::written_arguments(name).or_else(question).map(|writes| Call::Served { writes });
    row.map(|&(call, _)| call).or_else(served).or_else(|| {
        let takes_other_stream = ["4swap", "EOS"].iter().any(|part| name.contains(part));
        let writes =
            if takes_other_stream || name.contains("get") || name.contains("setbuf") { ALL } else { 1 };
        is_listed(files::STREAM_MEMBERS, name).then_some(Call::Owning { writes })
    })
}

impl Call {
    /// Whether it may read the program's data through the argument at this position, and does not write there.
    pub fn only_reads(self, position: usize) -> bool {
        match self {
            Self::Stateless { writes } | Self::Owning { writes } | Self::Served { writes } => {
                writes >> position.min(31) & 1 == 0
            }
            Self::Comparing { sorts, .. } => !sorts,
            Self::Print { file } => file as usize != position,
            Self::PrintStandard | Self::End => true,
            _ => false,
        }
    }
}

/// Whether a function can be called as it is, which a call through a pointer needs.
pub fn needs_no_rewriting(name: &str) -> bool {
    match classify(name) {
        Some(Call::Served { .. }) => name == "fclose",
        Some(Call::Print { .. } | Call::PrintStandard | Call::HostIfReached | Call::HostBound(_)) | None => {
            false
        }
        Some(_) => files::subject(name).is_none(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_find_their_kind() {
        assert_eq!(classify("erf"), Some(Call::Math));
        assert_eq!(classify("ceill"), Some(Call::Math));
        assert_eq!(classify("_Znwm"), Some(Call::Allocate));
        assert_eq!(classify("_ZnwmSt11align_val_t"), Some(Call::Owning { writes: 0 }));
        assert_eq!(classify("_ZSt20__throw_length_errorPKc"), Some(Call::Owning { writes: 0 }));
        assert!(matches!(classify("rand"), Some(Call::HostBound(_))));
        assert_eq!(
            classify("_ZNSt14basic_ofstreamIcSt11char_traitsIcEEC1Ev"),
            Some(Call::Owning { writes: 1 })
        );
        assert_eq!(classify("pread"), Some(Call::Served { writes: 0b10 }));
        assert_eq!(classify("sinister"), None);
    }

    #[test]
    fn only_scalar_math_and_memory_functions_are_portable() {
        assert!(["sin", "erff", "sincos", "memcpy", "_ZdlPvm"].into_iter().all(is_portable));
        assert!(
            !["sinl", "cexpf", "nexttoward", "div", "printf", "fegetround", "memcmp"]
                .into_iter()
                .any(is_portable)
        );
    }
}

//! The names that a driver may define as macros before it reads a source. Every other name starts out undefined.

use std::sync::LazyLock;

use rustc_hash::FxHashSet;

use super::macros::MacroState;

/// Extensions, constants, families of built-in functions, and what drivers' own headers leave behind.
const PREFIXES: &str = "cl_ _cl_ cles_ CL_ CLK_ CLC_ FP_FAST_ FP_ILOGB ATOMIC_FLAG_ ATOMIC_VAR_ as_ convert_ vload \
    vstore native_ half_ fast_ atom_ atomic_ async_work_group_ work_group_ sub_group_ read_image write_image get_ \
    intel_ amd_ arm_ POCL_ LLVM_ CLANG_ ATI_ ALTERA_ INTELFPGA_ AOCL_";
/// The constants, keywords and functions of OpenCL C, which an implementation may make macros, and names of systems.
const NAMES: &str = "NULL NAN INFINITY MAXFLOAT HUGE_VAL HUGE_VALF MAX_WORK_DIM CHAR_BIT CHAR_MAX CHAR_MIN SCHAR_MAX \
    SCHAR_MIN UCHAR_MAX SHRT_MAX SHRT_MIN USHRT_MAX INT_MAX INT_MIN UINT_MAX LONG_MAX LONG_MIN ULONG_MAX \
    IMG_RO_AQ IMG_WO_AQ IMG_RW_AQ INTTYPE WIN32 WIN64 linux unix i386 \
    true false bool inline restrict static kernel kernel_exec global local constant private generic read_only \
    write_only read_write uchar ushort uint ulong half double size_t ptrdiff_t intptr_t uintptr_t \
    abs abs_diff acos acosh acospi add_sat all any asin asinh asinpi atan atan2 atan2pi atanh atanpi barrier bitselect \
    cbrt ceil clamp clz copysign cos cosh cospi cross ctz degrees distance dot erf erfc exp exp10 exp2 expm1 fabs fdim \
    floor fma fmax fmin fmod fract frexp hadd hypot ilogb isequal isfinite isgreater isgreaterequal isinf isless \
    islessequal islessgreater isnan isnormal isnotequal isordered isunordered ldexp length lgamma lgamma_r log log10 \
    log1p log2 logb mad mad24 mad_hi mad_sat max maxmag mem_fence min minmag mix modf mul24 mul_hi nan nextafter \
    normalize popcount pow pown powr prefetch printf radians read_mem_fence remainder remquo rhadd rint rootn rotate \
    round rsqrt select shuffle shuffle2 sign signbit sin sincos sinh sinpi smoothstep sqrt step sub_sat tan tanh tanpi \
    tgamma trunc upsample wait_group_events write_mem_fence";
/// What follows `FLT_`, `DBL_` or `HALF_`.
const FLOAT_LIMITS: &str = "DIG MANT_DIG MAX_10_EXP MAX_EXP MIN_10_EXP MIN_EXP RADIX MAX MIN EPSILON";
/// What follows `M_`, before any `_F` or `_H`.
const MATH_CONSTANTS: &str = "E LOG2E LOG10E LN2 LN10 PI PI_2 PI_4 1_PI 2_PI 2_SQRTPI SQRT2 SQRT1_2";

/// Sources that are shared with these languages test for them, and no compiler of OpenCL is one of theirs.
const OTHER_LANGUAGES: [&str; 6] =
    ["__CUDACC__", "__CUDACC_RTC__", "__HIPCC__", "__HIPCC_RTC__", "__METAL_VERSION__", "__METAL_MACOS__"];
/// C reserves names such as `__name` and `_Name`, but programs use them for include guards, which end like this.
const GUARD_ENDINGS: [&str; 5] = ["_H", "_HPP", "_CL", "_CLH", "_INCLUDED"];
/// The guards of drivers' own headers begin like this, after the underscores.
const DRIVER_GUARDS: [&str; 9] =
    ["OPENCL", "CL_", "CLC", "CLANG", "USE_CLANG", "KERNEL_", "POCL", "CTHEADER", "BUILTIN"];

static KNOWN: LazyLock<FxHashSet<String>> = LazyLock::new(|| {
    let limits = FLOAT_LIMITS.split(' ').flat_map(|limit| ["FLT", "DBL", "HALF"].map(|ty| format!("{ty}_{limit}")));
    let constants = MATH_CONSTANTS.split(' ').flat_map(|name| ["", "_F", "_H"].map(|end| format!("M_{name}{end}")));
    NAMES.split(' ').map(str::to_owned).chain(limits).chain(constants).collect()
});

pub fn state(name: &str, is_cpp: bool) -> MacroState {
    match name {
        "__OPENCL_VERSION__" | "__FILE__" | "__LINE__" => MacroState::UpToDriver { is_defined: Some(true) },
        "__cplusplus" if !is_cpp => MacroState::Undefined,
        _ if is_up_to_driver(name) => MacroState::UpToDriver { is_defined: None },
        _ => MacroState::Undefined,
    }
}

/// Whether the name may stand for a number or a string of the driver's, as `__LINE__` and `INT_MAX` do.
pub fn may_be_constant(name: &str) -> bool {
    let is_capitals = name.contains(char::is_uppercase) && !name.contains(char::is_lowercase);
    // Programs paste suffixes such as `_A` to their own names.
    is_capitals && (name.starts_with("__") || !name.starts_with('_')) && is_up_to_driver(name)
}

fn is_up_to_driver(name: &str) -> bool {
    let is_reserved = matches!(name.as_bytes(), [b'_', b'_' | b'A'..=b'Z', ..]);
    if !is_reserved {
        return KNOWN.contains(name) || PREFIXES.split(' ').any(|prefix| name.starts_with(prefix));
    }
    let core = name.trim_matches('_');
    let is_own_guard = GUARD_ENDINGS.iter().any(|ending| core.ends_with(ending))
        && !DRIVER_GUARDS.iter().any(|start| core.starts_with(start));
    !is_own_guard && !OTHER_LANGUAGES.contains(&name)
}

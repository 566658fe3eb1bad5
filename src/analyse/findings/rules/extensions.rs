//! What an extension may have made legal. Vendors have flags, keys and constants that no registry lists, so a value
//! that cltrace does not know is not wrong for that reason.

use cltrace_schema::cl::*;
use cltrace_schema::{names, properties};

use super::Case;

/// The registry gives the core's constants the numbers from the first up to the second, and extensions those above.
const FIRST_CONSTANT: u64 = 0x900;
pub const FIRST_OF_EXTENSIONS: u64 = 0x2000;

/// Whether no version and no extension can have this value in a group of constants: it is outside the numbers that
/// constants are given, or the core has given it another meaning.
pub fn cannot_be_in(group: &str, value: u64) -> bool {
    let is_numbered_apart = names::group(group).first().is_none_or(|first| first.value < FIRST_CONSTANT as i64);
    let is_impossible = match value {
        FIRST_CONSTANT..FIRST_OF_EXTENSIONS => names::is_assigned(value as i64),
        FIRST_OF_EXTENSIONS..0xFFFF_FFFF => false,
        _ => true,
    };
    is_impossible && !is_numbered_apart && names::find(group, value as i64).is_none()
}

/// Whether a call that makes a memory object has a flag or a property of an extension. Those import memory, and give
/// `host_ptr`, the size, the pitches and the formats other meanings.
pub fn extends_memory(case: &Case) -> bool {
    const CORE_FLAGS: u64 = (CL_MEM_KERNEL_READ_AND_WRITE << 1) - 1;
    let has_properties = case.arg("properties").is_some_and(|address| address != 0)
        && case.words("properties").is_none_or(|words| !properties::entries(&words).is_empty());
    has_properties || case.arg("flags").is_some_and(|flags| flags & !CORE_FLAGS != 0)
}

/// Whether the call's devices are known, and each says that it lacks the extension.
pub fn all_lack(case: &Case, extension: &str) -> bool {
    case.devices().is_some_and(|devices| devices.iter().all(|device| device.has_extension(extension) == Some(false)))
}

/// The lowest OpenCL version among the call's devices, if each has told its own.
pub fn lowest_version(case: &Case) -> Option<(u32, u32)> {
    case.devices()?.iter().map(|device| device.version()).min()?
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unknown_value_is_wrong_only_where_no_extension_can_have_it() {
        for wrong in [0, 2, CL_FLOAT.into(), 0xFFFF_FFFF, 0x7ffd_1234_5678] {
            assert!(cannot_be_in("channel_order", wrong), "{wrong:#x}");
        }
        for possible in [CL_RGBA.into(), 0x1fff, 0x4134, 0x10001] {
            assert!(!cannot_be_in("channel_order", possible), "{possible:#x}");
        }
        assert!(!cannot_be_in("mipmap_filter_mode_img", 2));
    }
}

//! The routes by which a program's calls reach the wrappers.
//!
//! | The program | Route |
//! |---|---|
//! | is linked to a loader | `exports`, when the library is preloaded |
//! | opens a loader and uses `dlsym` | `dlsym`, when the library is preloaded |
//! | opens a plugin with `RTLD_DEEPBIND` or `dlmopen` | `private_scopes`, when the library is preloaded |
//! | uses a loader that has layers | `layer` |
//! | asks for an extension's address | `hooks::ExtensionAddress` |

pub mod bindings;
mod dlclose;
#[cfg_attr(any(not(target_arch = "x86_64"), feature = "portable"), allow(dead_code))]
pub mod dlsym;
pub mod driver;
pub mod exports;
pub mod layer;
pub mod library;
pub mod next;
#[cfg_attr(any(not(target_arch = "x86_64"), feature = "portable"), allow(dead_code))]
pub mod private_scopes;
pub mod unreached;

/// The function that a wrapper forwards to, and whether the call came through the layer.
#[derive(Clone, Copy)]
pub struct Target(u64);

impl Target {
    const LAYER: u64 = 1 << 63;

    #[inline(always)]
    pub fn from_register(register: f64) -> Target {
        Target(register.to_bits())
    }

    /// The register that tells a body that the layer entered it.
    #[inline(always)]
    pub fn of_layer(self) -> f64 {
        f64::from_bits(self.0 | Target::LAYER)
    }

    #[inline(always)]
    pub fn is_layer(self) -> bool {
        self.0 & Target::LAYER != 0
    }

    #[inline(always)]
    pub fn address(self) -> usize {
        (self.0 & !Target::LAYER) as usize
    }
}

//! The routes by which a program's calls reach the wrappers.
//!
//! | The program | Route |
//! |---|---|
//! | is linked to a loader | `wrap::exports`, when the library is preloaded |
//! | opens a loader and uses `dlsym` | `dlsym`, when the library is preloaded |
//! | opens a plugin with `RTLD_DEEPBIND` or `dlmopen` | `private_scopes`, when the library is preloaded |
//! | uses a loader that has layers | `layer` |
//! | asks for an extension's address | `wrap::extension_address` |

mod dlclose;
mod dlsym;
mod layer;
pub mod private_scopes;
pub mod unreached;

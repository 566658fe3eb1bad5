//! Everything that runs inside the traced process. A call arrives through `attach`, is timed and
//! captured in `wrap`, and reaches the file through `write`.

mod arch;
mod attach;
mod device;
mod endings;
mod evidence;
mod hooks;
mod life;
mod options;
mod stacks;
mod steer;
mod sys;
mod thread;
mod wrap;
mod write;

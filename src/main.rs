//! The `cltrace` command.

/// The models make and drop millions of small objects, for which the C library's allocator is slow.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cltrace::commands::main()
}

//! The `cltrace` command.

/// Readers allocate for each command and object. With the C library's allocator they take a fifth longer.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    cltrace::commands::main()
}

//! Everything that runs inside the traced process. Each module uses only those above it.

// The system, the settings and the API table.
mod sys;

mod options;

mod api;

// The trace file, and the tracer's own calls to the driver.
mod write;

mod driver;

// What happens around a call, the wrappers, and the routes by which calls reach them.
mod features;

mod wrap;

mod attach;

mod process;

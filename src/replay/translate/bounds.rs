//! The memory that a transfer names. A driver may not check it, and a replay itself writes through mappings.

use anyhow::{Context, Result, ensure};
use cltrace_schema::format::data::Rows;

use crate::model::memory::{Image, region_asked_by};
use crate::replay::window::Window;
use crate::walk::Step;

pub const OUTSIDE: &str = "it reaches outside its memory, which the recorded driver did not notice; \
    `cltrace errors` explains it";
const UNKNOWN: &str = "the trace does not say which memory it uses";

/// The two sides of a copy have parameters whose names begin with the last two.
const SIDES: [&str; 3] = ["", "src_", "dst_"];

/// Fails unless the call stays inside its buffers and images.
pub fn check(step: &Step) -> Result<()> {
    if let Some([offset, size]) = region_asked_by(step) {
        let parent = whole(step, "", "buffer")?;
        ensure!(parent.contains(&Window::of_bytes(parent.memory, offset, size)), OUTSIDE);
    } else if step.function().event().is_some() {
        let has_memory = |side: &&str| arg(step, side, "buffer").or(arg(step, side, "image")).is_some();
        SIDES.into_iter().filter(has_memory).try_for_each(|side| window(step, side).map(drop))?;
    }
    Ok(())
}

/// The part of the object on one side of a transfer. Of a rectangle in a buffer, it is all from the first byte on.
pub fn window(step: &Step, side: &str) -> Result<Window> {
    let kind = if arg(step, side, "image").is_some() { "image" } else { "buffer" };
    let all = whole(step, side, kind)?;
    let part = match (kind, arg(step, side, "offset")) {
        ("image", _) => Window { origin: triple(step, side, "origin")?, region: triple(step, "", "region")?, ..all },
        (_, Some(offset)) => {
            let of_image = || window(step, if side == "src_" { "dst_" } else { "src_" }).map(|image| image.size());
            Window::of_bytes(all.memory, offset, step.arg("size").map_or_else(of_image, Ok)?)
        }
        (_, None) => {
            let (offset, rows) = rectangle(step, if side.is_empty() { "buffer_" } else { side })?;
            Window::of_bytes(all.memory, offset, rows.span())
        }
    };
    ensure!(all.contains(&part), OUTSIDE);
    Ok(part)
}

/// The address of the first byte that a call uses of the host memory at `pointer`, and how the bytes lie.
pub fn host_region(step: &Step, pointer: u64) -> Result<(u64, Rows)> {
    if let Some(size) = step.arg("size") {
        return Ok((pointer, Rows::contiguous(size)));
    }
    if step.arg("host_origin").is_some() {
        let (offset, rows) = rectangle(step, "host_")?;
        return Ok((pointer.saturating_add(offset), rows));
    }
    if let Some(image) = Image::asked_by(step) {
        let pixel = image.format.size().context(UNKNOWN)?;
        return Ok((pointer, Rows::of_image(image.kind, pixel, image.extent(), image.row_pitch, image.slice_pitch)));
    }
    let pitch = |name| arg(step, "", name).or(arg(step, "input_", name)).unwrap_or(0);
    let part = Window { region: triple(step, "", "region")?, ..whole(step, "", "image")? };
    Ok((pointer, part.rows(pitch("row_pitch"), pitch("slice_pitch"))))
}

fn rectangle(step: &Step, side: &str) -> Result<(u64, Rows)> {
    let [row_pitch, slice_pitch] = ["row_pitch", "slice_pitch"].map(|name| arg(step, side, name).unwrap_or(0));
    let rows = Rows::new(triple(step, "", "region")?, row_pitch, slice_pitch);
    Ok((rows.offset_of(triple(step, side, "origin")?), rows))
}

/// `kind` is `buffer` or `image`.
fn whole(step: &Step, side: &str, kind: &str) -> Result<Window> {
    let memory = arg(step, side, kind).and_then(|address| step.model.objects.get(address)?.memory());
    let memory = memory.filter(|memory| memory.id.kind.name() == kind && memory.image.is_some() == (kind == "image"));
    memory.and_then(|memory| Window::of_memory(step.site.process, memory)).context(UNKNOWN)
}

fn param(step: &Step, side: &str, name: &str) -> Option<&'static str> {
    step.function().params.iter().map(|param| param.name).find(|param| param.strip_prefix(side) == Some(name))
}

fn arg(step: &Step, side: &str, name: &str) -> Option<u64> {
    step.arg(param(step, side, name)?)
}

fn triple(step: &Step, side: &str, name: &str) -> Result<[u64; 3]> {
    param(step, side, name).and_then(|param| step.words(param)?.try_into().ok()).context(UNKNOWN)
}

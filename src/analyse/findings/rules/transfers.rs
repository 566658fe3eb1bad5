//! Rules for commands that read, write, copy, fill and map buffers and images.

use cltrace_schema::api::Function;
use cltrace_schema::cl::*;

use super::case::flags;
use super::images::{pixel_size, shown};
use super::{Case, Cause, Rule, cause, require};
use crate::model::memory::{HOST_ACCESS, Memory, product};

pub fn rules(function: &Function) -> &'static [Rule] {
    let has = |name| function.param(name).is_some();
    match function.name {
        "clEnqueueUnmapMemObject" => &[not_mapped],
        name if !name.starts_with("clEnqueue") && !name.starts_with("clCommand") => &[],
        _ if has("region") => &[
            empty_region,
            past_image,
            bad_pitch,
            rectangle_past_buffer,
            pixels_past_buffer,
            formats_differ,
            regions_overlap,
            host_access,
            map_flags,
        ],
        _ if has("size") => &[past_buffer, empty, ranges_overlap, bad_pattern, host_access, map_flags],
        _ => &[],
    }
}

fn triple(case: &Case, name: &str) -> Option<[u64; 3]> {
    case.words(name)?.try_into().ok()
}

fn past_buffer(case: &Case) -> Option<Cause> {
    let size = case.arg("size")?;
    [("buffer", "offset"), ("src_buffer", "src_offset"), ("dst_buffer", "dst_offset")].into_iter().find_map(
        |(buffer, offset_name)| {
            let (object, offset) = (case.object(buffer)?, case.arg(offset_name)?);
            let whole = object.memory().filter(|memory| memory.image.is_none())?.size;
            require!(whole > 0 && offset.saturating_add(size) > whole);
            let cause = cause!(
                CL_INVALID_VALUE,
                "{offset_name} {offset} + size {size} is past the {whole} bytes of {}",
                object.id
            );
            let help = match size / whole {
                times @ (2 | 4 | 8 | 16) if size % whole == 0 => format!(
                    "size is exactly {times} times the buffer's: make the buffer with a size in bytes, not in elements"
                ),
                _ => format!(
                    "offsets and sizes are in bytes; at this offset at most {} fit",
                    whole.saturating_sub(offset)
                ),
            };
            Some(cause.help(help).made(object))
        },
    )
}

fn empty(case: &Case) -> Option<Cause> {
    require!(case.status() == Some(CL_INVALID_VALUE) && case.arg("size") == Some(0));
    Some(cause!(CL_INVALID_VALUE, "size is 0").help("skip the call when there is nothing to move"))
}

fn ranges_overlap(case: &Case) -> Option<Cause> {
    let (source, target, size) = (case.memory("src_buffer")?, case.memory("dst_buffer")?, case.arg("size")?);
    let (from, to) =
        (source.origin.saturating_add(case.arg("src_offset")?), target.origin.saturating_add(case.arg("dst_offset")?));
    require!(source.root() == target.root() && from.abs_diff(to) < size);
    let cause = cause!(
        CL_MEM_COPY_OVERLAP,
        "{size} bytes are copied within {} from offset {from} to offset {to}, so {} of them overlap",
        source.root(),
        size - from.abs_diff(to)
    );
    Some(cause.help("copy through a second buffer"))
}

fn bad_pattern(case: &Case) -> Option<Cause> {
    let pattern = case.arg("pattern_size")?;
    if !pattern.is_power_of_two() || pattern > 128 {
        return Some(cause!(CL_INVALID_VALUE, "pattern_size is {pattern}, and must be 1, 2, 4, 8, 16, 32, 64 or 128"));
    }
    let (name, value) = ["offset", "size", "svm_ptr"]
        .into_iter()
        .filter_map(|name| Some((name, case.arg(name)?)))
        .find(|(_, value)| value % pattern != 0)?;
    Some(
        cause!(CL_INVALID_VALUE, "{name} {value} is not a multiple of pattern_size {pattern}")
            .help("offset and size are in bytes"),
    )
}

fn host_access(case: &Case) -> Option<Cause> {
    let object = case.object("buffer").or(case.object("image"))?;
    let (own, mapped) = (object.memory()?.flags & HOST_ACCESS, case.arg("map_flags").unwrap_or(0));
    let reads = case.arg("blocking_read").is_some() || mapped & CL_MAP_READ != 0;
    let writes = case.arg("blocking_write").is_some() || mapped & (CL_MAP_WRITE | CL_MAP_WRITE_INVALIDATE_REGION) != 0;
    let verb = match own {
        CL_MEM_HOST_WRITE_ONLY | CL_MEM_HOST_NO_ACCESS if reads => "read",
        CL_MEM_HOST_READ_ONLY | CL_MEM_HOST_NO_ACCESS if writes => "write",
        _ => return None,
    };
    let cause =
        cause!(CL_INVALID_OPERATION, "{} has {}, so the host may not {verb} it", object.id, flags("mem_flags", own));
    Some(cause.help("make it without that flag, or copy through another buffer").made(object))
}

fn map_flags(case: &Case) -> Option<Cause> {
    let given = case.arg("map_flags")?;
    require!(given & CL_MAP_WRITE_INVALIDATE_REGION != 0 && given & (CL_MAP_READ | CL_MAP_WRITE) != 0);
    Some(cause!(
        CL_INVALID_VALUE,
        "map_flags is {}, and CL_MAP_WRITE_INVALIDATE_REGION excludes the others",
        flags("map_flags", given)
    ))
}

fn not_mapped(case: &Case) -> Option<Cause> {
    let (object, pointer) = (case.object("memobj")?, case.arg("mapped_ptr")?);
    require!(case.is_whole && !case.succeeded() && !case.history.mappings.contains_key(&(case.at(1), pointer)));
    let cause = cause!(CL_INVALID_VALUE, "mapped_ptr {pointer:#x} is not a current mapping of {}", object.id);
    Some(cause.help("unmap each pointer once, exactly as the map call returned it, and from the same object"))
}

fn empty_region(case: &Case) -> Option<Cause> {
    let axis = triple(case, "region")?.iter().position(|size| *size == 0)?;
    Some(cause!(CL_INVALID_VALUE, "region[{axis}] is 0").help("an unused dimension has the size 1"))
}

fn past_image(case: &Case) -> Option<Cause> {
    let region = triple(case, "region")?;
    [("image", "origin"), ("src_image", "src_origin"), ("dst_image", "dst_origin")].into_iter().find_map(
        |(image, name)| {
            let (object, origin) = (case.object(image)?, triple(case, name)?);
            let image = object.memory()?.image.as_ref()?;
            // No level of a mipmap is larger than the first.
            let extent = image.extent();
            let start = |axis: usize| if image.level_index() == Some(axis) { 0 } else { origin[axis] };
            let axis = (0..3).find(|axis| start(*axis).saturating_add(region[*axis]) > extent[*axis])?;
            let cause = cause!(
                CL_INVALID_VALUE,
                "{name}[{axis}] {} + region[{axis}] {} is past {}, whose extent is {extent:?}",
                origin[axis],
                region[axis],
                object.id
            );
            Some(
                cause
                    .help("origins and regions are in pixels; an unused dimension has the origin 0 and the size 1")
                    .made(object),
            )
        },
    )
}

/// Each side of a rectangular transfer: the prefix of its parameters, and its buffer.
const SIDES: [(&str, &str); 4] = [("buffer", "buffer"), ("host", ""), ("src", "src_buffer"), ("dst", "dst_buffer")];

/// The row pitch and the slice pitch of one side, with the defaults filled in.
fn pitches(case: &Case, side: &str, region: [u64; 3]) -> Option<(u64, u64)> {
    let row = Some(case.arg(&format!("{side}_row_pitch"))?).filter(|pitch| *pitch > 0).unwrap_or(region[0]);
    Some((
        row,
        Some(case.arg(&format!("{side}_slice_pitch"))?)
            .filter(|pitch| *pitch > 0)
            .unwrap_or(row.saturating_mul(region[1])),
    ))
}

fn bad_pitch(case: &Case) -> Option<Cause> {
    let region = triple(case, "region")?;
    let of_image = || {
        let (name, pitch) =
            ["row_pitch", "input_row_pitch"].into_iter().find_map(|name| Some((name, case.arg(name)?)))?;
        let row = region[0].saturating_mul(pixel_size(case.memory("image")?.image.as_ref()?.format)?);
        (1..row)
            .contains(&pitch)
            .then(|| cause!(CL_INVALID_VALUE, "{name} is {pitch}, and a row of {} pixels takes {row} bytes", region[0]))
    };
    let of_side = |(side, _)| match pitches(case, side, region)? {
        (row, _) if row < region[0] => {
            Some(cause!(CL_INVALID_VALUE, "{side}_row_pitch {row} is less than region[0], {}", region[0]))
        }
        (row @ 1.., slice) if slice < row.saturating_mul(region[1]) || slice % row != 0 && case.failed() => {
            Some(cause!(
                CL_INVALID_VALUE,
                "{side}_slice_pitch {slice} must be a multiple of the row pitch {row}, and hold {} rows",
                region[1]
            ))
        }
        _ => None,
    };
    Some(
        of_image()
            .or_else(|| SIDES.into_iter().find_map(of_side))?
            .help("pitches are in bytes; pass 0 for data without padding"),
    )
}

fn rectangle_past_buffer(case: &Case) -> Option<Cause> {
    let region = triple(case, "region").filter(|region| !region.contains(&0))?;
    SIDES.into_iter().find_map(|(side, buffer)| {
        let (object, (row, slice), origin) = (case.object(buffer)?, pitches(case, side, region)?, triple(case, &format!("{side}_origin"))?);
        let last = |axis: usize, pitch: u64| origin[axis].saturating_add(region[axis] - 1).saturating_mul(pitch);
        let (end, whole) = ([last(2, slice), last(1, row), last(0, 1), 1].into_iter().fold(0, u64::saturating_add), object.memory()?.size);
        require!(whole > 0 && end > whole);
        let cause = cause!(CL_INVALID_VALUE, "{side}_origin {origin:?} and region {region:?}, with the pitches {row} and {slice}, end at byte {end}, past the {whole} bytes of {}", object.id);
        Some(cause.help("the first element of an origin or a region is in bytes, and the others are in rows and slices").made(object))
    })
}

fn pixels_past_buffer(case: &Case) -> Option<Cause> {
    [("src_image", "dst_buffer", "dst_offset"), ("dst_image", "src_buffer", "src_offset")].into_iter().find_map(
        |(image, buffer, name)| {
            let bytes = product(&triple(case, "region")?)
                .saturating_mul(pixel_size(case.memory(image)?.image.as_ref()?.format)?);
            let (Memory { id, size, .. }, offset) = (case.memory(buffer)?, case.arg(name)?);
            require!(*size > 0 && offset.saturating_add(bytes) > *size);
            Some(cause!(
                CL_INVALID_VALUE,
                "{name} {offset} + the region's {bytes} bytes is past the {size} bytes of {id}"
            ))
        },
    )
}

fn formats_differ(case: &Case) -> Option<Cause> {
    let (source, target) = (case.memory("src_image")?, case.memory("dst_image")?);
    let (from, to) = (source.image.as_ref()?.format, target.image.as_ref()?.format);
    require!(from != to);
    Some(
        cause!(CL_IMAGE_FORMAT_MISMATCH, "{} is {}, and {} is {}", source.id, shown(from), target.id, shown(to))
            .help("convert in a kernel, which reads one image and writes the other"),
    )
}

fn regions_overlap(case: &Case) -> Option<Cause> {
    let (region, from, to) = (triple(case, "region")?, triple(case, "src_origin")?, triple(case, "dst_origin")?);
    let end = |side| ["buffer", "image"].into_iter().find_map(|kind| case.memory(&format!("{side}_{kind}")));
    let object = end("src").filter(|source| end("dst").is_some_and(|target| target.id == source.id))?;
    let is_refused = case.status() == Some(CL_MEM_COPY_OVERLAP);
    match (pitches(case, "src", region), pitches(case, "dst", region)) {
        // Older texts of the specification forbid only that both pitches differ.
        (Some(from), Some(to))
            if from.0 != to.0 && from.1 != to.1 || from != to && case.status() == Some(CL_INVALID_VALUE) =>
        {
            return Some(cause!(CL_INVALID_VALUE, "a copy within {} needs the same pitches on both sides", object.id));
        }
        (Some(from), Some(to)) if from == to => {}
        (Some(_), Some(_)) => return None,
        // A level in the fourth element of an origin is not recorded, and an image from OpenGL may have levels.
        _ if is_refused || object.image.as_ref().is_some_and(|image| image.level_index() != Some(3)) => {}
        _ => return None,
    }
    require!((0..3).all(|axis| from[axis].abs_diff(to[axis]) < region[axis]));
    Some(
        cause!(
            CL_MEM_COPY_OVERLAP,
            "the region {region:?} is copied within {} from {from:?} to {to:?}, so the two overlap",
            object.id
        )
        .help("copy through a second object"),
    )
}

//! Rules for making images.

use cltrace_schema::api::{Function, Kind, Returns};
use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::Evidence;
use cltrace_schema::image::Format;
use cltrace_schema::names;

use super::case::constant;
use super::{Case, Cause, Rule, cause, when};
use crate::analyse::model::memory::{Image, format_asked_by};
use crate::units::listed;

pub fn rules(function: &Function) -> &'static [Rule] {
    match function.returns {
        Returns::New(Kind::Image) => {
            &[no_images, undefined_format, unsupported_format, wrong_type, size_out_of_range, bad_pitch, bad_backing]
        }
        _ if function.name.starts_with("clCreateSampler") => &[no_images],
        _ => &[],
    }
}

pub fn shown(format: Format) -> String {
    format!("{} with {}", constant("channel_order", format.order), constant("channel_type", format.data_type))
}

fn no_images(case: &Case) -> Option<Cause> {
    let (0, device) = case.limit(CL_DEVICE_IMAGE_SUPPORT)? else { return None };
    Some(
        cause!(CL_INVALID_OPERATION, "CL_DEVICE_IMAGE_SUPPORT of {} is CL_FALSE", device.name)
            .help("use buffers on this device"),
    )
}

#[allow(non_upper_case_globals)]
fn undefined_format(case: &Case) -> Option<Cause> {
    const PACKED: [u32; 3] = [CL_UNORM_SHORT_565, CL_UNORM_SHORT_555, CL_UNORM_INT_101010];
    const EIGHT_BITS: [u32; 4] = [CL_UNORM_INT8, CL_SNORM_INT8, CL_SIGNED_INT8, CL_UNSIGNED_INT8];
    const NORMALISED: [u32; 6] =
        [CL_UNORM_INT8, CL_UNORM_INT16, CL_SNORM_INT8, CL_SNORM_INT16, CL_HALF_FLOAT, CL_FLOAT];
    case.unless_accepted()?;
    let format = format_asked_by(case)?;
    let only = |types: &[u32]| {
        (!types.contains(&format.data_type)).then(|| listed(types.iter().map(|known| constant("channel_type", *known))))
    };
    let status = CL_INVALID_IMAGE_FORMAT_DESCRIPTOR;
    for (field, group, value) in [
        ("image_channel_order", "channel_order", format.order),
        ("image_channel_data_type", "channel_type", format.data_type),
    ] {
        if names::find(group, value.into()).is_none() {
            return Some(
                cause!(status, "{field} is {value:#x}, which is no cl_{group}")
                    .help("the order comes first in cl_image_format, then the data type"),
            );
        }
    }
    let (types, help) = match format.order {
        CL_RGB | CL_RGBx => (only(&PACKED)?, "use CL_RGBA, and pad each pixel to four channels"),
        CL_ARGB | CL_BGRA | CL_ABGR => (only(&EIGHT_BITS)?, "use CL_RGBA"),
        CL_INTENSITY | CL_LUMINANCE => (only(&NORMALISED)?, "use CL_R"),
        _ if PACKED.contains(&format.data_type) => {
            return Some(cause!(status, "{} is not defined: a packed type needs CL_RGB or CL_RGBx", shown(format)));
        }
        _ => return None,
    };
    Some(cause!(status, "{} is not defined: that order takes only {types}", shown(format)).help(help))
}

fn unsupported_format(case: &Case) -> Option<Cause> {
    let (format, evidence) = (format_asked_by(case)?, case.evidence());
    let [Evidence::ImageFormats(formats)] = &*evidence else { return None };
    when(!formats.contains(&(format.order, format.data_type)) && undefined_format(case).is_none())?;
    let orders: Vec<_> = formats
        .iter()
        .filter(|(_, data_type)| *data_type == format.data_type)
        .map(|(order, _)| constant("channel_order", *order))
        .collect();
    let cause = cause!(
        CL_IMAGE_FORMAT_NOT_SUPPORTED,
        "{} is not among the {} formats that the context has for this type of image and these flags",
        shown(format),
        formats.len()
    );
    Some(match &orders[..] {
        [] => cause.help("choose a format that clGetSupportedImageFormats lists"),
        _ => cause.help(format!("with {} it has {}", constant("channel_type", format.data_type), listed(orders))),
    })
}

fn wrong_type(case: &Case) -> Option<Cause> {
    let image = Image::asked_by(case)
        .filter(|image| !(CL_MEM_OBJECT_IMAGE2D..=CL_MEM_OBJECT_IMAGE1D_BUFFER).contains(&image.kind))?;
    Some(
        cause!(
            CL_INVALID_IMAGE_DESCRIPTOR,
            "image_type is {}, which is no type of image",
            constant("mem_object_type", image.kind)
        )
        .help("zero the cl_image_desc, then set image_type"),
    )
}

fn size_out_of_range(case: &Case) -> Option<Cause> {
    let Image { kind, width, height, depth, array_size, .. } = Image::asked_by(case)?;
    let (width_2d, height_2d) =
        (("image_width", width, CL_DEVICE_IMAGE2D_MAX_WIDTH), ("image_height", height, CL_DEVICE_IMAGE2D_MAX_HEIGHT));
    let layers = ("image_array_size", array_size, CL_DEVICE_IMAGE_MAX_ARRAY_SIZE);
    let sides: &[_] = match kind {
        CL_MEM_OBJECT_IMAGE1D => &[width_2d],
        CL_MEM_OBJECT_IMAGE1D_BUFFER => &[("image_width", width, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE)],
        CL_MEM_OBJECT_IMAGE1D_ARRAY => &[width_2d, layers],
        CL_MEM_OBJECT_IMAGE2D => &[width_2d, height_2d],
        CL_MEM_OBJECT_IMAGE2D_ARRAY => &[width_2d, height_2d, layers],
        CL_MEM_OBJECT_IMAGE3D => &[
            ("image_width", width, CL_DEVICE_IMAGE3D_MAX_WIDTH),
            ("image_height", height, CL_DEVICE_IMAGE3D_MAX_HEIGHT),
            ("image_depth", depth, CL_DEVICE_IMAGE3D_MAX_DEPTH),
        ],
        _ => &[],
    };
    sides.iter().find_map(|&(name, size, query)| match case.limit(query) {
        _ if size == 0 => Some(cause!(CL_INVALID_IMAGE_SIZE, "{name} is 0")),
        Some((limit @ 1.., device)) if size > limit => Some(
            cause!(
                CL_INVALID_IMAGE_SIZE,
                "{name} is {size}, and {} of {} is {limit}",
                constant("device_info", query),
                device.name
            )
            .help("split the image into tiles, or use a buffer"),
        ),
        _ => None,
    })
}

fn bad_pitch(case: &Case) -> Option<Cause> {
    let image = Image::asked_by(case)?;
    let status = if case.arg("image_desc").is_some() { CL_INVALID_IMAGE_DESCRIPTOR } else { CL_INVALID_IMAGE_SIZE };
    let (pixel, pitch) = (image.format.size()?, image.row_pitch);
    let row = image.width.saturating_mul(pixel);
    let slice = pitch.max(row).saturating_mul(if image.kind == CL_MEM_OBJECT_IMAGE1D_ARRAY { 1 } else { image.height });
    let has_slices =
        [CL_MEM_OBJECT_IMAGE3D, CL_MEM_OBJECT_IMAGE2D_ARRAY, CL_MEM_OBJECT_IMAGE1D_ARRAY].contains(&image.kind);
    let cause = match pitch {
        1.. if case.arg("host_ptr")? | image.backing == 0 => {
            cause!(status, "image_row_pitch is {pitch}, and must be 0 when host_ptr is NULL")
        }
        1.. if pitch < row => {
            cause!(status, "image_row_pitch is {pitch}, and a row of {} pixels takes {row} bytes", image.width)
        }
        1.. if pitch % pixel != 0 => {
            cause!(status, "image_row_pitch {pitch} is not a multiple of the pixel's {pixel} bytes")
        }
        _ if has_slices && (1..slice).contains(&image.slice_pitch) => {
            cause!(status, "image_slice_pitch is {}, and a slice takes {slice} bytes", image.slice_pitch)
        }
        _ => return None,
    };
    Some(cause.help("pitches are in bytes; pass 0 for data without padding"))
}

fn bad_backing(case: &Case) -> Option<Cause> {
    let image = Image::asked_by(case)?;
    let backing = case.model.objects.get(image.backing).and_then(|object| object.memory());
    match (image.backing, backing) {
        (0, _) if image.kind == CL_MEM_OBJECT_IMAGE1D_BUFFER => {
            Some(cause!(CL_INVALID_IMAGE_DESCRIPTOR, "a CL_MEM_OBJECT_IMAGE1D_BUFFER needs mem_object, which is NULL"))
        }
        (address @ 1.., None) if case.failed() && case.is_whole => Some(
            cause!(CL_INVALID_IMAGE_DESCRIPTOR, "mem_object is {address:#x}, which is no memory object")
                .help("zero the cl_image_desc before filling it in"),
        ),
        (_, Some(buffer)) if buffer.image.is_none() && (1..image.size()?).contains(&buffer.size) => Some(cause!(
            CL_INVALID_IMAGE_SIZE,
            "the image takes {} bytes, and {} has {}",
            image.size()?,
            buffer.id,
            buffer.size
        )),
        _ => None,
    }
}

//! Rules for making images.

use cltrace_schema::api::{Function, Kind, Returns};
use cltrace_schema::cl::*;
use cltrace_schema::format::evidence::Evidence;
use cltrace_schema::image::Format;

use super::case::constant;
use super::extensions::{FIRST_OF_EXTENSIONS, all_lack, cannot_be_in, extends_memory};
use super::{Case, Cause, Rule, cause, require};
use crate::model::memory::{Image, KERNEL_ACCESS, Memory, format_asked_by};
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

/// The bytes of one pixel, unless versions of the specification differ on whether the channel `x` takes any.
#[allow(non_upper_case_globals)]
pub fn pixel_size(format: Format) -> Option<u64> {
    format.size().filter(|_| !matches!(format.order, CL_Rx | CL_RGx | CL_RGBx | CL_sRGBx))
}

/// The object whose storage the new image is to use.
fn backing<'a>(case: &Case<'a>, image: &Image) -> Option<&'a Memory> {
    case.step.model.objects.get(image.backing)?.memory()
}

/// The image that the call describes, unless it may be a view of another image. A plane of a YUV image takes its
/// sizes from that image, and has its own number in `image_depth`.
fn described(case: &Case) -> Option<Image> {
    let is_buffer = |memory: &Memory| memory.id.kind == Kind::Buffer;
    Image::asked_by(case).filter(|image| image.backing == 0 || backing(case, image).is_some_and(is_buffer))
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
    let (format, status) = (format_asked_by(case).filter(|_| case.failed())?, CL_INVALID_IMAGE_FORMAT_DESCRIPTOR);
    for (field, group, value) in [
        ("image_channel_order", "channel_order", format.order),
        ("image_channel_data_type", "channel_type", format.data_type),
    ] {
        if cannot_be_in(group, value.into()) {
            return Some(
                cause!(status, "{field} is {value:#x}, which is no cl_{group}")
                    .help("the order comes first in cl_image_format, then the data type"),
            );
        }
    }
    // An extension's order takes the types that its own text gives it.
    require!(u64::from(format.order) < FIRST_OF_EXTENSIONS);
    let orders: &[u32] = match format.data_type {
        CL_UNORM_SHORT_565 | CL_UNORM_SHORT_555 | CL_UNORM_INT_101010 => &[CL_RGB, CL_RGBx],
        CL_UNORM_INT_101010_2 => &[CL_RGBA],
        CL_UNORM_INT_2_101010_EXT => &[CL_ABGR],
        _ => {
            let bits = 8 * format.size().filter(|_| format.order == CL_RGB)?;
            let cause = cause!(
                status,
                "{} is not defined: its pixels take {bits} bits, which is no power of two",
                shown(format)
            );
            return Some(cause.help("use CL_RGBA, and pad each pixel to four channels"));
        }
    };
    require!(!orders.contains(&format.order));
    let orders = listed(orders.iter().map(|order| constant("channel_order", *order)));
    Some(cause!(status, "{} is not defined: that packed type goes only with {orders}", shown(format)))
}

fn unsupported_format(case: &Case) -> Option<Cause> {
    let (format, evidence) = (format_asked_by(case)?, case.evidence());
    let [Evidence::ImageFormats(formats)] = &*evidence else { return None };
    // The list was asked for with the call's own flags of access, and no others.
    let parent = Image::asked_by(case).and_then(|image| backing(case, &image));
    let inherits = case.arg("flags")? & KERNEL_ACCESS == 0
        && parent.is_some_and(|parent| parent.flags & (CL_MEM_READ_ONLY | CL_MEM_WRITE_ONLY) != 0);
    require!(!inherits && !extends_memory(case));
    require!(!formats.contains(&(format.order, format.data_type)) && undefined_format(case).is_none());
    let orders: Vec<_> = formats
        .iter()
        .filter(|(_, data_type)| *data_type == format.data_type)
        .map(|(order, _)| constant("channel_order", *order))
        .collect();
    let cause = cause!(
        CL_IMAGE_FORMAT_NOT_SUPPORTED,
        "the device lacks this format: {} is not among the {} that the context has for this type of image and these flags",
        shown(format),
        formats.len()
    );
    Some(match &orders[..] {
        [] => cause.help("choose a format that clGetSupportedImageFormats lists"),
        _ => cause.help(format!("with {} it has {}", constant("channel_type", format.data_type), listed(orders))),
    })
}

fn wrong_type(case: &Case) -> Option<Cause> {
    let image = Image::asked_by(case)?;
    require!(
        [CL_MEM_OBJECT_BUFFER, CL_MEM_OBJECT_PIPE].contains(&image.kind)
            || cannot_be_in("mem_object_type", image.kind.into()),
    );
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
    let Image { kind, format, width, height, depth, array_size, .. } = described(case)?;
    // YUV formats and Qualcomm's extended images have limits of their own.
    let has_core_limits = format.size().is_some()
        && (case.failed() || !extends_memory(case) && all_lack(case, "cl_qcom_extended_images"));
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
        Some((limit @ 1.., device)) if size > limit && has_core_limits => Some(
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
    let image = described(case)?;
    let status = if case.arg("image_desc").is_some() { CL_INVALID_IMAGE_DESCRIPTOR } else { CL_INVALID_IMAGE_SIZE };
    let (pixel, pitch) = (pixel_size(image.format)?, image.row_pitch);
    let row = image.width.saturating_mul(pixel);
    let slice = pitch.max(row).saturating_mul(if image.kind == CL_MEM_OBJECT_IMAGE1D_ARRAY { 1 } else { image.height });
    let has_slices =
        [CL_MEM_OBJECT_IMAGE3D, CL_MEM_OBJECT_IMAGE2D_ARRAY, CL_MEM_OBJECT_IMAGE1D_ARRAY].contains(&image.kind);
    let cause = match pitch {
        1.. if case.arg("host_ptr")? | image.backing == 0 && !extends_memory(case) => {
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
    let size = || pixel_size(image.format).and(image.size());
    match (image.backing, backing(case, &image)) {
        (0, _) if image.kind == CL_MEM_OBJECT_IMAGE1D_BUFFER && !extends_memory(case) => {
            Some(cause!(CL_INVALID_IMAGE_DESCRIPTOR, "a CL_MEM_OBJECT_IMAGE1D_BUFFER needs mem_object, which is NULL"))
        }
        (address @ 1.., None)
            if case.failed()
                && case.is_whole
                && case.model.objects.get(address).is_none_or(|object| object.id.kind.family() != Kind::Mem) =>
        {
            Some(
                cause!(CL_INVALID_IMAGE_DESCRIPTOR, "mem_object is {address:#x}, which is no memory object")
                    .help("zero the cl_image_desc before filling it in"),
            )
        }
        (_, Some(buffer)) if buffer.id.kind == Kind::Buffer && (1..size()?).contains(&buffer.size) => Some(cause!(
            CL_INVALID_IMAGE_SIZE,
            "the image takes {} bytes, and {} has {}",
            size()?,
            buffer.id,
            buffer.size
        )),
        _ => None,
    }
}

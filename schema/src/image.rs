//! The formats of images, and the bytes that their pixels take.

use serde::{Deserialize, Serialize};

use crate::cl::*;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Format {
    pub order: u32,
    pub data_type: u32,
}

impl Format {
    #[allow(non_upper_case_globals)]
    pub fn channels(self) -> Option<u64> {
        match self.order {
            CL_R | CL_A | CL_DEPTH | CL_LUMINANCE | CL_INTENSITY => Some(1),
            CL_RG | CL_RA | CL_Rx => Some(2),
            CL_RGB | CL_RGx | CL_sRGB => Some(3),
            CL_RGBA | CL_BGRA | CL_ARGB | CL_ABGR | CL_RGBx | CL_sRGBx | CL_sRGBA | CL_sBGRA => Some(4),
            _ => None,
        }
    }

    /// The bytes of one pixel.
    pub fn size(self) -> Option<u64> {
        match self.data_type {
            CL_UNORM_SHORT_565 | CL_UNORM_SHORT_555 => Some(2),
            CL_UNORM_INT_101010 | CL_UNORM_INT_101010_2 | CL_UNORM_INT_2_101010_EXT => Some(4),
            CL_SNORM_INT8 | CL_UNORM_INT8 | CL_SIGNED_INT8 | CL_UNSIGNED_INT8 => self.channels(),
            CL_SNORM_INT16 | CL_UNORM_INT16 | CL_SIGNED_INT16 | CL_UNSIGNED_INT16 | CL_HALF_FLOAT => {
                Some(2 * self.channels()?)
            }
            CL_UNORM_INT10X6_EXT | CL_UNSIGNED_INT10X6_EXT..=CL_UNORM_INT14X2_EXT => Some(2 * self.channels()?),
            CL_SIGNED_INT32 | CL_UNSIGNED_INT32 | CL_FLOAT => Some(4 * self.channels()?),
            _ => None,
        }
    }
}

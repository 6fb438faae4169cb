//! Prepares the metadata of a Zarr v2 array, `.zarray`, for zarrs.

use std::sync::Once;

use anyhow::{Context, Result, bail};
use serde_json::Value;
use zarrs::array::data_type::{self, api};
use zarrs::metadata::v2::{ArrayMetadataV2, ArrayMetadataV2Order};

use super::metadata::{self, Metadata};
use crate::array::checked_bytes;
use crate::codec::{Codec, registered_name};
use crate::element::{self, Element};

pub(super) fn parse(mut json: Value) -> Result<Metadata> {
    let element = match &json["dtype"] {
        Value::Array(_) => bail!(element::unsupported("structured", "records")),
        dtype => Element::parse(dtype.as_str().context("there is no dtype")?)?,
    };
    let dtype = element.dtype;
    let chunk_shape = metadata::check_chunk_shape(&mut json, "/chunks", dtype)?;
    metadata::mend_fill_value(&mut json, dtype);
    for (key, default) in [("fill_value", 0.into()), ("dimension_separator", ".".into())] {
        if json[key].is_null() {
            json[key] = default;
        }
    }

    let mut array: ArrayMetadataV2 = serde_json::from_value(json)?;
    array.dtype = registered_type(element).into();
    // For a Fortran-order array with no axes, zarrs unwraps an error unchecked.
    if array.shape.len() < 2 {
        array.order = ArrayMetadataV2Order::C;
    }
    let mut codecs = Vec::new();
    for codec in array.filters.iter_mut().flatten().chain(&mut array.compressor) {
        codecs.push(Codec::parse(codec.id(), codec.configuration())?);
        metadata::check_codec_count(codecs.len())?;
        codec.set_id(registered_name(codec.id()));
    }
    let max_stored_bytes = metadata::max_stored_bytes(&codecs, checked_bytes(dtype, &chunk_shape)?);
    Ok(Metadata { zarrs: array.into(), dtype, chunk_shape, max_stored_bytes, index_bytes: None })
}

/// The one spelling of a type that zarrs knows. It has to be taught that of bfloat16.
fn registered_type(element: Element) -> String {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        api::register_data_type_v2(api::DataTypeRuntimePluginV2::new(
            |name| matches!(name, "<V2" | ">V2"),
            |_| Ok(data_type::bfloat16()),
        ));
    });
    let little_endian = element::type_string(element.dtype);
    if element.is_big_endian { little_endian.replace('<', ">") } else { little_endian }
}

//! Makes a [`Codec`] one of zarrs' own.

use std::any::Any;
use std::borrow::Cow;
use std::fmt;
use std::sync::{Arc, Once};

use zarrs::array::codec::api::{
    self, BytesRepresentation, BytesToBytesCodecTraits, CodecError, CodecMetadataOptions,
    CodecOptions, CodecTraits, PartialDecoderCapability, PartialEncoderCapability,
    RecommendedConcurrency,
};
use zarrs::metadata::Configuration;
use zarrs::plugin::{ExtensionName, PluginCreateError, ZarrVersion};

use super::{Codec, MAX_CHUNK_BYTES};

/// The registry is global, so a plain name would replace the codec for every other user of zarrs.
const PREFIX: &str = "tensormill.";

/// The name under which zarrs finds the [`Codec`] of this name.
pub(crate) fn registered_name(name: &str) -> String {
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        let is_ours = |name: &str| name.starts_with(PREFIX);
        api::register_codec_v2(api::CodecRuntimePluginV2::new(is_ours, |codec| {
            create(codec.id(), codec.configuration())
        }));
        api::register_codec_v3(api::CodecRuntimePluginV3::new(is_ours, |codec| {
            create(codec.name(), &codec.configuration().cloned().unwrap_or_default())
        }));
    });
    format!("{PREFIX}{name}")
}

fn create(name: &str, config: &Configuration) -> Result<api::Codec, PluginCreateError> {
    let codec = Codec::parse(&name[PREFIX.len()..], config).map_err(|cause| cause.to_string())?;
    let plugin = Plugin { name: name.into(), config: config.clone(), codec };
    Ok(api::Codec::BytesToBytes(Arc::new(plugin)))
}

struct Plugin {
    name: String,
    config: Configuration,
    codec: Codec,
}

impl fmt::Debug for Plugin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.name)
    }
}

impl ExtensionName for Plugin {
    fn name(&self, _: ZarrVersion) -> Option<Cow<'static, str>> {
        Some(self.name.clone().into())
    }
}

impl CodecTraits for Plugin {
    fn as_any(&self) -> &dyn Any {
        self
    }

    fn configuration(&self, _: ZarrVersion, _: &CodecMetadataOptions) -> Option<Configuration> {
        Some(self.config.clone())
    }

    fn partial_decoder_capability(&self) -> PartialDecoderCapability {
        PartialDecoderCapability { partial_read: false, partial_decode: false }
    }

    fn partial_encoder_capability(&self) -> PartialEncoderCapability {
        PartialEncoderCapability { partial_encode: false }
    }
}

impl BytesToBytesCodecTraits for Plugin {
    fn into_dyn(self: Arc<Self>) -> Arc<dyn BytesToBytesCodecTraits> {
        self
    }

    fn recommended_concurrency(
        &self,
        _: &BytesRepresentation,
    ) -> Result<RecommendedConcurrency, CodecError> {
        Ok(RecommendedConcurrency::new_maximum(1))
    }

    fn encoded_representation(&self, decoded: &BytesRepresentation) -> BytesRepresentation {
        let len = self.codec.max_encoded_bytes(limit(decoded));
        match (decoded, &self.codec) {
            (_, Codec::Compression(_)) => BytesRepresentation::BoundedSize(len),
            (BytesRepresentation::FixedSize(_), _) => BytesRepresentation::FixedSize(len),
            _ => BytesRepresentation::BoundedSize(len),
        }
    }

    fn encode<'a>(&self, _: Cow<'a, [u8]>, _: &CodecOptions) -> Result<Cow<'a, [u8]>, CodecError> {
        Err(CodecError::Other(format!("{} only decodes", self.name)))
    }

    fn decode<'a>(
        &self,
        input: Cow<'a, [u8]>,
        decoded: &BytesRepresentation,
        options: &CodecOptions,
    ) -> Result<Cow<'a, [u8]>, CodecError> {
        let decoded = self.codec.decode(input, limit(decoded) as usize, options);
        decoded.map_err(|cause| CodecError::Other(format!("it does not decode: {cause:#}")))
    }
}

fn limit(decoded: &BytesRepresentation) -> u64 {
    decoded.size().unwrap_or(u64::MAX).min(MAX_CHUNK_BYTES)
}

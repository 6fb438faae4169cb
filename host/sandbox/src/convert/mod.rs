//! Between the core's types and the generated ones.

pub mod lift;
pub mod lower;

use tensormill_core::DType;

use crate::bindings::types::Dtype;

macro_rules! dtypes {
    ($($core:ident $wit:ident),+) => {
        /// An element type as the WIT has it.
        pub fn lower_dtype(dtype: DType) -> Dtype {
            match dtype {
                $(DType::$core => Dtype::$wit),+
            }
        }

        /// An element type from a guest.
        pub fn lift_dtype(dtype: Dtype) -> DType {
            match dtype {
                $(Dtype::$wit => DType::$core),+
            }
        }
    };
}

dtypes!(
    Bool Bool, Int8 Int8, Int16 Int16, Int32 Int32, Int64 Int64,
    UInt8 Uint8, UInt16 Uint16, UInt32 Uint32, UInt64 Uint64,
    Float16 Float16, BFloat16 Bfloat16, Float32 Float32, Float64 Float64
);

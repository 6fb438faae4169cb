//! A call as users type it, for the command and the viewer.

use tensormill_core::{Error, Result};

use crate::{Call, Operand, parse_shapes};

impl Call {
    /// Reads `NAME=VALUE` words, shapes such as `64,512;512,128`, and one dtype or one for each.
    #[doc(hidden)]
    pub fn from_words(
        operator: &str,
        values: &[String],
        shapes: Option<&str>,
        dtypes: Option<&str>,
    ) -> Result<Self> {
        let mut call = Self::new(operator);
        for pair in values {
            let unnamed =
                || Error::usage(format!("'{pair}' is not NAME=VALUE; shapes go after --shapes"));
            let (name, value) = pair.split_once('=').ok_or_else(unnamed)?;
            call = match value.parse::<f64>() {
                Ok(number) => call.axis(name, number),
                Err(_) => call.key(name, value),
            };
        }
        call.inputs = match shapes {
            Some(shapes) => operands(shapes, dtypes.unwrap_or_default())?,
            None if dtypes.is_some() => return Err(Error::usage("--dtypes needs --shapes")),
            None => Vec::new(),
        };
        call.check().map(|()| call).map_err(Error::usage)
    }
}

fn operands(text: &str, dtypes: &str) -> Result<Vec<Operand>> {
    let shapes = parse_shapes(&text.replace('x', ",")).ok_or_else(|| {
        Error::usage(format!("shapes are written like '1024,4096;4096,512', not '{text}'"))
    })?;
    let dtypes = Vec::from_iter(dtypes.split([',', ';']));
    let (given, wanted) = (dtypes.len(), shapes.len());
    if given != 1 && given != wanted {
        return Err(Error::usage(format!("there are {given} dtypes for {wanted} shapes")));
    }
    let inputs = shapes.into_iter().zip(dtypes.iter().cycle());
    Ok(inputs.map(|(shape, dtype)| Operand::new(shape, dtype.trim())).collect())
}

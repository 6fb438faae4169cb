//! Enums that users spell out.

/// Declares an enum that is parsed from, shown as and serialized as the given names.
#[macro_export]
macro_rules! named_enum {
    (
        $(#[$meta:meta])*
        pub enum $enum:ident($what:literal) { $($(#[$case_meta:meta])* $case:ident = $name:literal,)+ }
    ) => {
        $(#[$meta])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        #[derive(serde::Serialize, serde::Deserialize)]
        #[serde(try_from = "String")]
        #[non_exhaustive]
        pub enum $enum {
            $($(#[$case_meta])* #[serde(rename = $name)] $case,)+
        }

        impl $enum {
            /// Every name that users can type.
            pub const NAMES: &[&str] = &[$($name),+];

            /// The name that users type.
            pub fn name(self) -> &'static str {
                Self::NAMES[self as usize]
            }
        }

        impl std::str::FromStr for $enum {
            type Err = $crate::Error;

            fn from_str(name: &str) -> $crate::Result<Self> {
                match name {
                    $($name => Ok(Self::$case),)+
                    _ => {
                        let hint = $crate::text::suggest(name, Self::NAMES.iter().copied());
                        Err($crate::Error::usage(format!("unknown {} '{name}'; {hint}", $what)))
                    }
                }
            }
        }

        impl TryFrom<String> for $enum {
            type Error = $crate::Error;

            fn try_from(name: String) -> $crate::Result<Self> {
                name.parse()
            }
        }

        impl std::fmt::Display for $enum {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}

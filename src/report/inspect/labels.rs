//! The words for an inventory's kinds in JSON and CSV. They are an interface.

use crate::inventory::{
    Compression, HostFormat, HostKind, HostSystem, Image, ImageKind, Role, Source,
};

pub(super) trait Label: Copy {
    fn label(self) -> &'static str;
}

macro_rules! labels {
    ($($type:ident { $($variant:ident $label:literal),* })*) => {$(
        impl Label for $type {
            fn label(self) -> &'static str {
                match self { $(Self::$variant => $label),* }
            }
        }
    )*};
}

labels! {
    Source { Host "host", Fatbin "fatbin", Cubin "cubin", Ptx "ptx" }
    Role { Linked "linked", Prelink "prelink", Embedded "embedded", Bare "bare" }
    ImageKind {
        Cubin "cubin", Ptx "ptx", LtoIr "lto-ir", RelocatablePtx "relocatable-ptx", TileIr "tile-ir",
        OldFatbin "old-fatbin", Offload "offload", Unknown "unknown", HostLto "host-lto"
    }
    Compression { None "none", Lz4 "lz4", Zstd "zstd", Zlib "zlib", Unknown "unknown" }
    HostSystem { Linux "linux", Windows "windows" }
    HostFormat { Elf "elf", Pe "pe", Coff "coff" }
    HostKind { Library "library", Executable "executable", Object "object" }
}

pub(super) fn kind_of(image: &Image) -> &'static str {
    match image.kind {
        ImageKind::Cubin if image.is_amds() => "code-object",
        ImageKind::Ptx if image.is_amds() => "spirv",
        kind => kind.label(),
    }
}

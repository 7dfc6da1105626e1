mod hazards;
mod inventory;
mod launches;
mod place;
mod races;
mod robustness;
mod templates;

use crate::{AnalysisMode, Listing, SourceFile, Sources};

fn sources(files: &[(&str, &str)]) -> Sources {
    let files = files.iter().map(|&(path, text)| SourceFile::new(path.into(), text.into()));
    Sources::new(files.collect(), |file, include| match file.rsplit_once('/') {
        Some((folder, _)) => format!("{folder}/{include}"),
        None => include.into(),
    })
}

fn inventory(text: &str) -> Listing {
    sources(&[("a.cu", text)]).analyse(AnalysisMode::Full).remove(0).unwrap()
}

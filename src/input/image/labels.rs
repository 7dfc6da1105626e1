//! What stands before a file's path when one archive holds several images.

use std::collections::HashSet;

use super::manifest::ContainerImage;
use crate::input::name::{NESTING, file_name};

/// The least that tells the images apart. A tag comes last, since it changes with each build.
pub(in crate::input) fn labels(images: &[ContainerImage]) -> Vec<Option<String>> {
    if images.len() == 1 {
        return vec![None];
    }
    type Form = fn(&ContainerImage) -> Option<String>;
    let forms: [Form; 5] = [
        |image| image.platform.clone(),
        |image| repository(image).map(String::from),
        |image| Some(format!("{}{NESTING}{}", repository(image)?, image.platform.as_ref()?)),
        |image| tagged(image).map(String::from),
        |image| Some(format!("{}{NESTING}{}", tagged(image)?, image.platform.as_ref()?)),
    ];
    for form in forms {
        let labels = Vec::from_iter(images.iter().map(form));
        if HashSet::<&String>::from_iter(labels.iter().flatten()).len() == images.len() {
            return labels;
        }
    }
    (1..=images.len()).map(|number| Some(format!("image{number}"))).collect()
}

/// The name without its registry.
fn tagged(image: &ContainerImage) -> Option<&str> {
    image.name.as_deref().map(file_name).filter(|name| !name.is_empty())
}

fn repository(image: &ContainerImage) -> Option<&str> {
    tagged(image)?.split([':', '@']).next().filter(|name| !name.is_empty())
}

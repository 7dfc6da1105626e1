//! The namespaces and classes around a definition.

use std::sync::Arc;

use crate::template::TemplateParameter;

/// A namespace or class, linked to the one around it.
#[derive(Debug, Default)]
pub struct Scope {
    pub name: String,
    pub is_class: bool,
    pub template: Vec<TemplateParameter>,
    /// The arguments after the name of a specialisation.
    pub specialisation: Vec<String>,
    pub bases: Vec<String>,
    pub outer: Option<Arc<Scope>>,
}

/// The scopes around something, innermost first.
pub fn scopes(innermost: &Option<Arc<Scope>>) -> impl Iterator<Item = &Scope> {
    std::iter::successors(innermost.as_deref(), |scope| scope.outer.as_deref())
}

/// The names of these scopes, outermost first.
pub fn path(innermost: &Option<Arc<Scope>>) -> Vec<&str> {
    let mut path: Vec<&str> = scopes(innermost).map(|scope| scope.name.as_str()).collect();
    path.reverse();
    path
}

use super::sources;
use crate::KernelName;

fn kernel(qualified: &str, template: &[&str], parameters: &[&str]) -> KernelName {
    let owned = |items: &[&str]| items.iter().map(|&item| item.into()).collect();
    KernelName {
        qualified: qualified.into(),
        template_arguments: owned(template),
        parameters: Some(owned(parameters)),
        file_hint: None,
    }
}

fn place(files: &[(&str, &str)], kernel: KernelName) -> Option<String> {
    let sources = sources(files);
    let place = sources.place(&[kernel])[0]?;
    Some(format!("{}:{}:{}", place.file.path, place.position.line, place.position.column))
}

fn line(text: &str, kernel: KernelName) -> Option<usize> {
    sources(&[("a.cu", text)]).place(&[kernel])[0].map(|place| place.position.line)
}

#[test]
fn the_definition_is_found_among_macros_declarations_and_comments() {
    let text = r#"// __global__ void k(float* p) {}
const char* jit = R"(__global__ void k(float* p) {})";
namespace a::b { namespace {
REGISTER(thing)
template <class T, int N> __global__ void k(T* p);
template <class T, int N = (1 > 0)>
C10_LAUNCH_BOUNDS_1(256)
__global__ void __launch_bounds__(N)
/* é */ k(T* __restrict__ p) ATTRIBUTE(1) {}
template __global__ void k<float, 8>(float*);
}}"#;
    let name = kernel("a::b::(anonymous namespace)::k", &["float", "8"], &["float*"]);
    assert_eq!(place(&[("a.cu", text)], name).as_deref(), Some("a.cu:9:9"));
}

#[test]
fn a_namesake_of_another_library_is_not_ours() {
    let text = "namespace ours { __global__ void fill(float* p) {} }";
    assert_eq!(line(text, kernel("ours::fill", &[], &["float*"])), Some(1));
    assert_eq!(line(text, kernel("theirs::fill", &[], &["float*"])), None);
    assert_eq!(line(text, kernel("fill", &[], &["float*"])), None);
    assert_eq!(line(text, kernel("ours::fill", &[], &["double*"])), None);
    assert_eq!(line(text, kernel("ours::fill", &["float"], &["float*"])), None);
}

#[test]
fn parameters_and_template_arguments_choose_an_overload() {
    let text = "struct A {}; struct B {};
        __global__ void k(const float* p, size_t n) {}
        __global__ void k(const half* p, size_t n) {}
        __global__ void k(A a) {}
        __global__ void k(B b) {}
        template <class T> __global__ void k(T* p, int n) {}
        template <> __global__ void k<double>(double* p, int n) {}
        template <int N> __global__ void k(unsigned* p, long n) {}";
    assert_eq!(line(text, kernel("k", &[], &["float const*", "unsigned long"])), Some(2));
    assert_eq!(line(text, kernel("k", &[], &["__half const*", "unsigned long"])), Some(3));
    assert_eq!(line(text, kernel("k", &[], &["B"])), Some(5));
    assert_eq!(line(text, kernel("k", &["float"], &["float*", "int"])), Some(6));
    assert_eq!(line(text, kernel("k", &["double"], &["double*", "int"])), Some(7));
    assert_eq!(line(text, kernel("k", &["4"], &["unsigned int*", "long"])), Some(8));
}

#[test]
fn only_a_file_hint_tells_twins_in_two_files_apart() {
    let text = "namespace { __global__ void k() {} }";
    let files = [("src/one.cu", text), ("src/two-b.cu", text)];
    let hinted = |hint: Option<&str>| KernelName {
        file_hint: hint.map(Into::into),
        ..kernel("(anonymous namespace)::k", &[], &[])
    };
    assert_eq!(place(&files, hinted(None)), None);
    assert_eq!(place(&files, hinted(Some("two_b_cu"))).as_deref(), Some("src/two-b.cu:1:29"));
    assert_eq!(place(&files[..1], hinted(Some("other_cu"))), None);
}

#[test]
fn branches_that_some_build_may_take_are_rivals() {
    let with = |condition: &str, end: &str| {
        let text = format!(
            "#if {condition}\n__global__ void k(int a) {{{end}\n#else\n__global__ void k(int b) {{{end}\n#endif\n;}}"
        );
        line(&text, kernel("k", &[], &["int"]))
    };
    for end in ["}", ""] {
        assert_eq!(with("FAST", end), None);
        assert_eq!(with("0", end), Some(4));
        assert_eq!(with("defined(USE_ROCM) && FAST", end), Some(4));
        assert_eq!(with("!defined(USE_ROCM) || FAST", end), Some(2));
    }
}

#[test]
fn a_stub_with_other_parameters_is_no_rival() {
    let text = "namespace n {\n#if OLD\n__global__ void k() {}\n}\n#else\n__global__ void k(int a) { a++; }\n}\n#endif";
    assert_eq!(line(text, kernel("n::k", &[], &["int"])), Some(6));
    assert_eq!(line(text, kernel("n::k", &[], &[])), None);
}

#[test]
fn a_definition_in_a_macro_is_a_rival_and_an_instantiation_is_not() {
    let name = || kernel("k", &["int"], &["int*"]);
    let template = "template <class T> __global__ void k(T* p) {}\n#define MAKE(T) template";
    assert_eq!(line(&format!("{template} __global__ void k<T>(T*);"), name()), Some(1));
    assert_eq!(line(&format!("{template} <> __global__ void k<T>(T*) {{}}"), name()), None);
}

#[test]
fn macros_may_name_or_open_namespaces() {
    let named = |default| {
        format!(
            "#ifndef LIB_NS\n#define LIB_NS {default}\n#endif\nnamespace LIB_NS {{ __global__ void k() {{}} }}"
        )
    };
    let files = [("a.h", &*named("one")), ("b.h", &*named("two"))];
    assert_eq!(place(&files, kernel("two::k", &[], &[])).as_deref(), Some("b.h:4:36"));
    assert_eq!(place(&files, kernel("three::k", &[], &[])), None);
    let opened =
        "LIB_NAMESPACE_BEGIN\nnamespace detail { __global__ void k() {} }\nLIB_NAMESPACE_END";
    assert_eq!(line(opened, kernel("lib::v2::detail::k", &[], &[])), Some(2));
}

#[test]
fn an_unmangled_name_has_no_namespace() {
    let name = KernelName { qualified: "k".into(), ..KernelName::default() };
    assert_eq!(
        line("namespace n { extern \"C\" {\n__global__ void k(int a) {} } }", name),
        Some(2)
    );
}

#[test]
fn a_foreign_wrapper_is_placed_at_our_class() {
    let text = "namespace ours {\ntemplate <int N> struct Gemm;\ntemplate <int N> struct alignas(16) Gemm : Base<N> { int n; };\n}";
    let wrapper = |class, parameter| kernel("cutlass::device_kernel", &[class], &[parameter]);
    assert_eq!(line(text, wrapper("ours::Gemm<8>", "ours::Gemm<8>::Params")), Some(3));
    assert_eq!(line(text, wrapper("theirs::Gemm<8>", "theirs::Gemm<8>::Params")), None);
    assert_eq!(line(text, wrapper("ours::Gemm<8>", "ours::Gemm<8>*")), None);
}

#[test]
fn a_lambda_in_a_demangled_name_is_one_argument() {
    let lambda = "Pair<run(int, int)::{lambda(int, int)#1}, int>";
    let name = KernelName::new("k".into(), Some(&format!("{lambda}, 8")), Some(lambda), None);
    assert_eq!(line("template <class F, int N> __global__ void k(F f) {}", name), Some(1));
}

//! Sorts PTX instructions into memory traffic and arithmetic.

use super::lexer::{Lexer, integer};
use super::steps::callee;
use crate::inventory::code::InstructionKind;
use crate::inventory::{InstructionMix, Traffic, saturate};
use crate::parse::flow::External;

/// The size of a type such as `f32`, `b8` or `bf16x2`.
pub(super) fn type_bytes(name: &[u8]) -> Option<u32> {
    Some(match name {
        [b'b' | b's' | b'u', b'8'] => 1,
        [b'b' | b's' | b'u' | b'f', b'1', b'6'] | b"bf16" => 2,
        [b'b' | b's' | b'u' | b'f', b'3', b'2'] | b"f16x2" | b"bf16x2" => 4,
        [b'b' | b's' | b'u' | b'f', b'6', b'4'] => 8,
        b"b128" => 16,
        _ => return None,
    })
}

/// `operands` is positioned after the opcode. Gives the instruction's kind, if it has one.
pub(super) fn count(
    opcode: &[u8],
    operands: &Lexer,
    mix: &mut InstructionMix,
) -> Option<InstructionKind> {
    let loaded = mix.global.loaded_bytes;
    let fp64 = mix.fp64_operations;
    let tensor = mix.tensor_operations;
    let mut modifiers = opcode.split(|&byte| byte == b'.');
    let name = modifiers.next().unwrap_or_default();
    let has = |wanted: &[u8]| modifiers.clone().any(|modifier| modifier == wanted);
    match name {
        b"ld" | b"ldu" => access(modifiers, [true, false], mix),
        b"st" | b"red" => access(modifiers, [false, true], mix),
        b"atom" => access(modifiers, [true, true], mix),
        b"ldmatrix" | b"stmatrix" => {
            let matrices = if has(b"x4") {
                4
            } else if has(b"x2") {
                2
            } else {
                1
            };
            add(&mut mix.shared, 4 * matrices, [name == b"ldmatrix", name == b"stmatrix"]);
        }
        b"cp" if has(b"ca") || has(b"cg") => {
            let bytes = async_copy_bytes(operands.clone()).unwrap_or(0).into();
            add(&mut mix.global, bytes, [true, false]);
            add(&mut mix.shared, bytes, [false, true]);
        }
        b"mma" => mix.tensor_operations += 1,
        b"wmma" | b"wgmma" | b"tcgen05" if has(b"mma") || has(b"mma_async") => {
            mix.tensor_operations += 1
        }
        b"fma" | b"mad" => arithmetic(modifiers, 2, mix),
        b"add" | b"sub" | b"mul" | b"div" | b"rcp" | b"sqrt" | b"rsqrt" | b"sin" | b"cos"
        | b"lg2" | b"ex2" | b"tanh" | b"min" | b"max" => arithmetic(modifiers, 1, mix),
        b"call" => return External::named(callee(operands.clone())).kind(),
        b"cvt" | b"setp" if has(b"f64") => return Some(InstructionKind::Fp64),
        _ => {}
    }
    match name {
        b"ld" | b"ldu" => InstructionKind::sized(
            &InstructionKind::LOADS,
            saturate(mix.global.loaded_bytes - loaded),
        ),
        _ if mix.fp64_operations > fp64 => Some(InstructionKind::Fp64),
        _ => (mix.tensor_operations > tensor).then_some(InstructionKind::Tensor),
    }
}

fn add(traffic: &mut Traffic, bytes: u64, [loads, stores]: [bool; 2]) {
    traffic.loaded_bytes += bytes * u64::from(loads);
    traffic.stored_bytes += bytes * u64::from(stores);
}

fn access<'a>(
    modifiers: impl Iterator<Item = &'a [u8]>,
    direction: [bool; 2],
    mix: &mut InstructionMix,
) {
    let mut traffic = &mut mix.generic;
    let mut lanes = 1;
    let mut bytes = 0;
    for modifier in modifiers {
        match modifier.split(|&byte| byte == b':').next().unwrap_or_default() {
            b"param" => return,
            b"global" => traffic = &mut mix.global,
            b"shared" => traffic = &mut mix.shared,
            b"local" => traffic = &mut mix.local,
            b"const" => traffic = &mut mix.constant,
            [b'v', count @ b'2'..=b'8'] => lanes = count - b'0',
            other => bytes = type_bytes(other).unwrap_or(bytes),
        }
    }
    add(traffic, u64::from(bytes) * u64::from(lanes), direction);
}

/// The size is the operand after the two addresses.
fn async_copy_bytes(operands: Lexer) -> Option<u32> {
    let mut statement = operands.take_while(|token| *token != b";");
    statement.by_ref().filter(|token| *token == b",").nth(1)?;
    integer(str::from_utf8(statement.next()?).ok()?)
}

fn arithmetic<'a>(
    modifiers: impl Iterator<Item = &'a [u8]>,
    operations: u64,
    mix: &mut InstructionMix,
) {
    let (counter, lanes) = match modifiers.last() {
        Some(b"f16" | b"bf16") => (&mut mix.fp16_operations, 1),
        Some(b"f16x2" | b"bf16x2") => (&mut mix.fp16_operations, 2),
        Some(b"f32") => (&mut mix.fp32_operations, 1),
        Some(b"f32x2") => (&mut mix.fp32_operations, 2),
        Some(b"f64") => (&mut mix.fp64_operations, 1),
        _ => return,
    };
    *counter += operations * lanes;
}

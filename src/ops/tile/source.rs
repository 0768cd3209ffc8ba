//! Writes the parts of tile.wgsl that depend on the tile. WGSL cannot size a local array by a
//! pipeline constant, and drivers keep sums in registers most reliably when each has its own name.

use super::{Combine, Tile};
use crate::ops::distance::Norm;

pub fn tiled(tile: Tile, combine: Combine) -> String {
    let Tile { threads: [threads_a, threads_b], vecs: [vecs_a, vecs_b], depth } = tile;
    let sums = || (0..4 * vecs_a).flat_map(|row| (0..vecs_b).map(move |four| (row, four)));
    // Each thread copies some vec4s of both operands, a whole number of words apart.
    let copies = || {
        [("a", threads_a * vecs_a), ("b", threads_b * vecs_b)].into_iter().flat_map(
            |(side, line)| {
                let words_apart = threads_a * threads_b / line;
                (0..depth / words_apart).map(move |copy| (side, copy, copy * words_apart))
            },
        )
    };

    let declare = lines(sums().map(|(row, four)| format!("var sum_{row}_{four} = vec4<Sum>();")))
        + &lines(copies().map(|(side, copy, _)| format!("var next_{side}{copy} = vec4<Word>();")));
    let fetch = lines(copies().map(|(side, copy, word)| {
        format!("next_{side}{copy} = load_{side}(word_{side} + {word}u, four_{side});")
    }));
    let stage = lines(copies().map(|(side, copy, _)| {
        format!("staged_{side}[half_{side} + {copy}u * THREADS + thread] = next_{side}{copy};")
    }));
    let steps = lines((0..depth).map(|word| {
        let a = (0..vecs_a).map(|i| {
            format!("let a{i} = staged_a[half_a + {word}u * LINE_A + {i}u * THREADS_A + own_a];")
        });
        let b = (0..vecs_b).map(|j| {
            format!("let b{j} = staged_b[half_b + {word}u * LINE_B + {j}u * THREADS_B + own_b];")
        });
        let combined = sums().map(|(row, j)| {
            format!("sum_{row}_{j} = combine(sum_{row}_{j}, a{}[{}], b{j});", row / 4, row % 4)
        });
        format!("{{\n{}}}", lines(a.chain(b).chain(combined)))
    }));
    let emit = lines(
        (0..vecs_b).map(|j| format!("let of_b{j} = side_b(corner_b + {j}u * THREADS_B + own_b);")),
    ) + &lines((0..4 * vecs_a).map(|row| {
        let side = format!(
            "let of_a{row} = side_a(4u * (corner_a + {}u * THREADS_A + own_a) + {}u);\n",
            row / 4,
            row % 4
        );
        side + &lines((0..vecs_b).map(|j| format!("emit(of_a{row}, of_b{j}, sum_{row}_{j});")))
    }));

    let constants = [
        ("THREADS_A", threads_a),
        ("THREADS_B", threads_b),
        ("VECS_A", vecs_a),
        ("VECS_B", vecs_b),
        ("DEPTH", depth),
    ];
    let body = [
        ("declare", declare),
        ("fetch", fetch),
        ("stage", stage),
        ("combine", steps),
        ("emit", emit),
    ]
    .iter()
    .fold(include_str!("../../../shaders/tile.wgsl").to_owned(), |body, (mark, code)| {
        body.replace(&format!("//#{mark}"), code)
    });
    lines(constants.iter().map(|(name, value)| format!("const {name} = {value}u;")))
        + &combine_function(combine)
        + &body
}

fn lines(lines: impl Iterator<Item = String>) -> String {
    lines.map(|line| line + "\n").collect()
}

fn combine_function(combine: Combine) -> String {
    let (word, sum) =
        if combine == Combine::MultiplyBytes { ("u32", "i32") } else { ("f32", "f32") };
    let combined = match combine {
        Combine::Multiply => "fma(vec4f(one), four, sums)",
        Combine::MultiplyBytes => {
            "sums + vec4i(dot4I8Packed(one, four.x), dot4I8Packed(one, four.y), dot4I8Packed(one, four.z), dot4I8Packed(one, four.w))"
        }
        Combine::Subtract(Norm::Largest) => "max(sums, abs(four - one))",
        Combine::Subtract(_) => "sums + raise(abs(four - one))",
    };
    let norm =
        if let Combine::Subtract(norm) = combine { norm_functions(norm) } else { String::new() };
    format!(
        "alias Word = {word};\nalias Sum = {sum};\n{norm}\
         fn combine(sums: vec4<Sum>, one: Word, four: vec4<Word>) -> vec4<Sum> {{ return {combined}; }}\n"
    )
}

/// [`Norm::raise`] and [`Norm::root`] in WGSL, for values that are not negative.
pub fn norm_functions(norm: Norm) -> String {
    // `pow` is undefined at zero.
    let power =
        |p: f32| format!("select(vec4f(), pow(max(x, vec4f(2e-38)), vec4f({p:?})), x > vec4f())");
    let (raise, root) = match norm {
        Norm::Sum | Norm::Largest => ("x".into(), "x".into()),
        Norm::Squares => ("x * x".into(), "sqrt(x)".into()),
        Norm::Power(p @ 3.0) => ("x * x * x".into(), power(p.recip())),
        Norm::Power(p @ 4.0) => ("(x * x) * (x * x)".into(), power(p.recip())),
        Norm::Power(p) => (power(p), power(p.recip())),
    };
    format!(
        "fn raise(x: vec4f) -> vec4f {{ return {raise}; }}\nfn root(x: vec4f) -> vec4f {{ return {root}; }}\n"
    )
}

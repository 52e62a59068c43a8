//! The codes of MXNet's `reshape`, which the operator and the C API share.

use crate::{Dim, Dims, Error, PartialShape, Result};

/// The shape that `codes` make of `input`: a positive length stands for itself, 0 copies a length, -1 is
/// whatever remains, -2 copies all the other lengths, -3 joins two, and -4 splits one into the next two codes.
/// With `reverse`, both lists are read from the right.
pub fn resolve_reshape(input: &[Dim], codes: &[i64], reverse: bool) -> Result<Dims> {
    let (mut lengths, mut ordered) = (Dims::from_slice(input), codes.to_vec());
    if reverse {
        lengths.reverse();
        ordered.reverse();
    }
    let mut dims = resolve(&lengths, &ordered).map_err(|reason| {
        let input = PartialShape::from(Dims::from_slice(input));
        Error::new(format!("cannot reshape {input} to {codes:?}: {reason}"))
    })?;
    if reverse {
        dims.reverse();
    }
    Ok(dims)
}

fn product(dims: &[Dim]) -> Result<Dim, &'static str> {
    let mut known = dims.iter().flatten();
    let product = known.try_fold(1usize, |product, &n| product.checked_mul(n)).ok_or("it is too large")?;
    Ok(dims.iter().all(Option::is_some).then_some(product))
}

fn resolve(input: &[Dim], codes: &[i64]) -> Result<Dims, &'static str> {
    const TOO_FEW: &str = "the input has too few axes";
    let (mut source, mut codes) = (input.iter().copied(), codes.iter().copied());
    let (mut dims, mut remainder) = (Dims::new(), None);
    while let Some(code) = codes.next() {
        match code {
            1.. => {
                dims.push(Some(code as usize));
                source.next();
            }
            0 => dims.push(source.next().ok_or(TOO_FEW)?),
            -1 => {
                if remainder.replace(dims.len()).is_some() {
                    return Err("only one length can be -1");
                }
                dims.push(Some(1));
                source.next();
            }
            -2 => dims.extend(&mut source),
            -3 => dims.push(product(&[source.next().ok_or(TOO_FEW)?, source.next().ok_or(TOO_FEW)?])?),
            -4 => {
                let parts = codes.next().zip(codes.next()).ok_or("-4 needs two lengths after it")?;
                dims.extend(split(source.next().ok_or(TOO_FEW)?, parts)?);
            }
            _ => return Err("the codes end at -4"),
        }
    }
    if let Some(axis) = remainder {
        dims[axis] = match (product(input)?, product(&dims)?) {
            (Some(0), Some(0)) => Some(0),
            (Some(total), Some(rest)) => Some(total.checked_div(rest).ok_or("the sizes differ")?),
            _ => None,
        };
    }
    Ok(dims)
}

fn split(whole: Dim, parts: (i64, i64)) -> Result<[Dim; 2], &'static str> {
    let rest = |part: i64| whole.map(|whole| whole / part as usize);
    let halves = match parts {
        (first @ 1.., second @ 1..) => [Some(first as usize), Some(second as usize)],
        (-1, second @ 1..) => [rest(second), Some(second as usize)],
        (first @ 1.., -1) => [Some(first as usize), rest(first)],
        _ => return Err("after -4 come two positive lengths, or one and -1"),
    };
    let fits = whole.is_none() || product(&halves)? == whole;
    fits.then_some(halves).ok_or("the two lengths after -4 do not multiply to the one that they split")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(input: &[usize], codes: &[i64], reverse: bool) -> Result<Vec<usize>> {
        let input: Dims = input.iter().copied().map(Some).collect();
        Ok(resolve_reshape(&input, codes, reverse)?.into_iter().flatten().collect())
    }

    #[test]
    fn each_code_works() {
        assert_eq!(resolved(&[5, 6, 7], &[0, -1], false), Ok(vec![5, 42]));
        assert_eq!(resolved(&[5, 6, 7], &[-3, -2], false), Ok(vec![30, 7]));
        assert_eq!(resolved(&[5, 6, 7], &[0, -4, -1, 2, 0], false), Ok(vec![5, 3, 2, 7]));
        assert_eq!(resolved(&[5, 6, 7], &[-1, 0], true), Ok(vec![30, 7]));
        assert_eq!(resolve_reshape(&[None, Some(6)], &[-1, 3], false).unwrap()[..], [None, Some(3)]);
    }

    #[test]
    fn impossible_codes_are_refused() {
        let cases: [&[i64]; 6] = [&[-1, -1], &[0, 0, 0], &[-4, 2], &[-4, 2, 2, 0], &[-5], &[i64::MAX, 4, -1]];
        for codes in cases {
            assert!(
                resolved(&[5, 6], codes, false).unwrap_err().message().starts_with("cannot reshape (5, 6)")
            );
        }
    }
}

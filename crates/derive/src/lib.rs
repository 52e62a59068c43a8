//! The derives for operator parameters. `mxrs-core` re-exports and documents them.

#![forbid(unsafe_code)]

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;
use quote::quote;
use syn::ext::IdentExt;
use syn::{Attribute, Data, DeriveInput, Error, Expr, ExprLit, Lit, Meta, Result, parse_macro_input};

#[proc_macro_derive(Params, attributes(param))]
pub fn derive_params(input: TokenStream) -> TokenStream {
    params(&parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

#[proc_macro_derive(Choice, attributes(param))]
pub fn derive_choice(input: TokenStream) -> TokenStream {
    choice(&parse_macro_input!(input)).unwrap_or_else(Error::into_compile_error).into()
}

fn params(input: &DeriveInput) -> Result<Tokens> {
    let Data::Struct(data) = &input.data else {
        return Err(Error::new_spanned(input, "Params needs a struct"));
    };
    let (mut descriptions, mut readers) = (Vec::new(), Vec::new());
    for field in &data.fields {
        let ident = field.ident.as_ref().ok_or_else(|| Error::new_spanned(field, "fields need names"))?;
        let (ty, options) = (&field.ty, Options::parse(&field.attrs)?);
        if options.flatten {
            descriptions.push(quote!(<#ty as ::mxrs_core::Params>::describe(list);));
            readers.push(quote!(#ident: <#ty as ::mxrs_core::Params>::read(reader)?));
            continue;
        }
        let (name, doc) = (options.name.unwrap_or_else(|| ident.unraw().to_string()), doc(&field.attrs));
        if doc.is_empty() {
            return Err(Error::new_spanned(field, "a parameter needs a doc comment: `help()` shows it"));
        }
        let default = options.default.map_or(quote!(None), |text| quote!(Some(#text)));
        descriptions.push(quote!(list.push(::mxrs_core::ParamInfo::of::<#ty>(#name, #doc, #default));));
        readers.push(quote!(#ident: reader.read(#name, #default)?));
    }
    let (ident, doc) = (&input.ident, doc(&input.attrs));
    let (generics, arguments, bounds) = input.generics.split_for_impl();
    Ok(quote! {
        #[allow(unused_variables)]
        impl #generics ::mxrs_core::Params for #ident #arguments #bounds {
            const DOC: &'static str = #doc;

            fn describe(list: &mut Vec<::mxrs_core::ParamInfo>) {
                #(#descriptions)*
            }

            fn read(reader: &mut ::mxrs_core::ParamReader<'_>) -> ::mxrs_core::Result<Self> {
                Ok(Self { #(#readers),* })
            }
        }
    })
}

fn choice(input: &DeriveInput) -> Result<Tokens> {
    let Data::Enum(data) = &input.data else {
        return Err(Error::new_spanned(input, "Choice needs an enum"));
    };
    let mut names = Vec::new();
    for variant in &data.variants {
        let name = Options::parse(&variant.attrs)?.name;
        names.push(name.unwrap_or_else(|| variant.ident.to_string().to_lowercase()));
    }
    let (ident, variants) = (&input.ident, data.variants.iter().map(|variant| &variant.ident));
    Ok(quote! {
        impl ::mxrs_core::ParamValue for #ident {
            fn type_name() -> String {
                ::mxrs_core::choices([#(#names),*])
            }

            fn parse(text: &str) -> Option<Self> {
                match text {
                    #(#names => Some(Self::#variants),)*
                    _ => None,
                }
            }
        }
    })
}

/// The contents of `#[param(…)]`.
#[derive(Default)]
struct Options {
    name: Option<String>,
    default: Option<String>,
    flatten: bool,
}

impl Options {
    fn parse(attributes: &[Attribute]) -> Result<Self> {
        let mut options = Self::default();
        for attribute in attributes.iter().filter(|attribute| attribute.path().is_ident("param")) {
            attribute.parse_nested_meta(|meta| {
                match meta.path.require_ident()?.to_string().as_str() {
                    "name" => options.name = Some(text(&meta.value()?.parse()?)),
                    "default" => options.default = Some(text(&meta.value()?.parse()?)),
                    "flatten" => options.flatten = true,
                    _ => return Err(meta.error("expected `name`, `default` or `flatten`")),
                }
                Ok(())
            })?;
        }
        Ok(options)
    }
}

/// A string literal's contents, or any other expression as written.
fn text(value: &Expr) -> String {
    match value {
        Expr::Lit(ExprLit { lit: Lit::Str(string), .. }) => string.value(),
        other => quote!(#other).to_string().replace(' ', ""),
    }
}

fn doc(attributes: &[Attribute]) -> String {
    let lines = attributes.iter().filter_map(|attribute| match &attribute.meta {
        Meta::NameValue(pair) if pair.path.is_ident("doc") => Some(text(&pair.value).trim().to_owned()),
        _ => None,
    });
    lines.collect::<Vec<_>>().join("\n")
}

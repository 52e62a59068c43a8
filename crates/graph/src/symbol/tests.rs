use super::fixtures::{REGISTRY, apply, atomic};
use super::*;

fn normalised_dense() -> Symbol {
    let dense = apply("FullyConnected", "fc", &[("num_hidden", "4")], &[&Symbol::variable("x")]);
    apply("BatchNorm", "bn", &[], &[&dense])
}

fn refusal(mut symbol: Symbol, arguments: Arguments) -> String {
    let before = symbol.to_json(false);
    let message = symbol.compose(Some("renamed"), arguments).unwrap_err().message().to_owned();
    assert_eq!(symbol.to_json(false), before);
    message
}

#[test]
fn composition_makes_the_missing_variables() {
    let net = normalised_dense();
    assert_eq!(net.input_names(Inputs::Arguments), ["x", "fc_weight", "bn_gamma"]);
    assert_eq!(net.input_names(Inputs::Auxiliary), ["bn_moving_mean"]);
    let inputs = net.inputs(Inputs::All);
    assert_eq!(inputs[1].attr("num_hidden").as_deref(), Some("4"));
    assert_eq!(inputs[3].attr("__init__").as_deref(), Some("zero"));
}

#[test]
fn keywords_choose_inputs_and_a_variable_keeps_its_own_initialiser() {
    let mean = Symbol::variable("mean");
    mean.set_attrs(&[("__init__", "mine")]).unwrap();
    let mut norm = atomic("BatchNorm", &[]);
    norm.compose(None, Arguments::Keyword(&[("moving_mean", mean.clone())])).unwrap();
    assert_eq!(norm.input_names(Inputs::All), ["data", "gamma", "mean"]);
    assert_eq!(norm.output_names(), ["output"]);
    assert_eq!(mean.attr("__init__").as_deref(), Some("mine"));
}

#[test]
fn listings_show_only_visible_outputs() {
    let net = normalised_dense();
    let internals = ["x", "fc_weight", "fc_output", "bn_gamma", "bn_moving_mean", "bn_output"];
    assert_eq!(net.internals().output_names(), internals);
    let parts = apply("SliceChannel", "parts", &[("num_outputs", "2")], &[&net]);
    assert_eq!(parts.output_names(), ["parts_output0", "parts_output1"]);
    assert_eq!(parts.children().output_names(), ["bn_output"]);
    assert_eq!(parts.output(1).unwrap().attr("_value_index").as_deref(), Some("1"));
    assert!(parts.output(2).is_err());
    assert_eq!(Symbol::group([&net, &parts]).attr("name"), None);
}

#[test]
fn nodes_are_shared_until_they_are_copied() {
    let x = Symbol::variable("x");
    let sum = apply("elemwise_add", "sum", &[], &[&x, &Symbol::variable("x")]);
    let copy = sum.deep_copy();
    x.set_attrs(&[("name", "y")]).unwrap();
    assert_eq!(sum.input_names(Inputs::All), ["y", "x"]);
    assert_eq!(copy.input_names(Inputs::All), ["x", "x"]);
    assert_eq!(apply("elemwise_add", "twice", &[], &[&x, &x]).variable_uses().len(), 2);
}

#[test]
fn a_composed_symbol_has_its_variables_replaced() {
    let x = Symbol::variable("x");
    let mut both = Symbol::group([&apply("relu", "out", &[], &[&x]), &x]);
    both.compose(Some("new"), Arguments::Keyword(&[("x", normalised_dense())])).unwrap();
    assert_eq!(both.output_names(), ["new_output", "bn_output"]);
    assert_eq!(both.input_names(Inputs::Arguments), ["x", "fc_weight", "bn_gamma"]);
}

#[test]
fn a_bad_composition_is_named_and_changes_nothing() {
    use Arguments::{Keyword, Positional};
    let (x, net) = (Symbol::variable("x"), normalised_dense());
    let relu = || atomic("relu", &[]);
    assert_eq!(
        refusal(relu(), Positional(&[x.clone(), x.clone()])),
        "relu: takes 1 inputs (data), but got 2"
    );
    assert!(refusal(relu(), Keyword(&[("y", x.clone())])).contains("no input 'y'; the inputs are data"));
    assert!(refusal(relu(), Positional(&[Symbol::group([&x, &x])])).contains("one output, but has 2"));
    assert!(refusal(net.clone(), Positional(std::slice::from_ref(&x))).contains("only by keyword"));
    assert!(refusal(net.clone(), Keyword(&[("y", x)])).contains("no variable 'y'"));
    assert!(refusal(net, Keyword(&[("bn_moving_mean", normalised_dense())])).contains("must be a variable"));
    assert!(refusal(Symbol::group([]), Positional(&[])).contains("without outputs"));
}

#[test]
fn cycles_are_refused() {
    let (net, relu) = (normalised_dense(), atomic("relu", &[]));
    let later = apply("relu", "later", &[], &[&relu]);
    assert!(refusal(relu.clone(), Arguments::Positional(&[later])).contains("depend on itself"));
    assert!(refusal(relu.clone(), Arguments::Positional(&[relu])).contains("depend on itself"));
    assert!(refusal(net.clone(), Arguments::Keyword(&[("x", net.clone())])).contains("depend on itself"));
    assert!(net.children().output(0).unwrap().add_control_deps(&net).is_err());
}

#[test]
fn an_operator_parses_the_attributes_that_are_set() {
    let parts = apply("SliceChannel", "parts", &[("num_outputs", "2")], &[&Symbol::variable("x")]);
    parts.set_attrs(&[("axis", "0"), ("__mood__", "calm")]).unwrap();
    assert!(parts.set_attrs(&[("name", "other"), ("axis", "up")]).is_err());
    assert!(parts.set_attrs(&[("num_outputs", "3")]).unwrap_err().message().contains("how many"));
    assert_eq!(parts.attr("name").as_deref(), Some("parts"));
    assert_eq!(parts.attrs().into_values().collect::<Vec<_>>(), ["calm", "0", "2"]);
    assert_eq!(parts.to_atomic().unwrap().attrs(), parts.attrs());
}

#[test]
fn some_keys_are_stored_between_underscores() {
    assert_eq!(stored_attr_key("lr_mult").unwrap(), "__lr_mult__");
    assert_eq!(stored_attr_key("kernel").unwrap(), "kernel");
    assert!(stored_attr_key("weight_lr_mult").unwrap_err().message().contains("weight=Variable"));
    assert_eq!((short_attr_key("__wd_mult__"), short_attr_key("__init__")), (Some("wd_mult"), None));
}

#[test]
fn mixed_precision_casts_are_bypassed() {
    let cast = |input: &Symbol| apply("amp_cast", "cast", &[], &[input]);
    let net = apply("relu", "out", &[], &[&cast(&cast(&Symbol::variable("x")))]);
    assert_eq!(net.without_amp_casts().internals().output_names(), ["x", "out_output"]);
    assert_eq!(net.internals().output_count(), 4);
}

#[test]
fn a_description_lists_every_node() {
    let out = apply("argmax", "out", &[("axis", "1")], &[&Symbol::variable("x")]);
    out.add_control_deps(&Symbol::variable("first")).unwrap();
    let expected = "Symbol Outputs:\n\toutput[0]=out(0)\nVariable:x\nVariable:first\n--------------------\n\
        Op:argmax, Name=out\nInputs:\n\targ[0]=x(0) version=0\nAttrs:\n\taxis=1\n\
        Control deps:\n\tcdep[0]=first\n";
    assert_eq!(out.to_string(), expected);
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let work = || {
        let chain = (0..20_000).fold(Symbol::variable("x"), |chain, _| apply("relu", "step", &[], &[&chain]));
        let graph = Symbol::from_json(&chain.deep_copy().to_json(false), &REGISTRY, false).unwrap().graph();
        let mut facts = graph.blank_facts();
        facts[20_000][0].shape = [Some(2)].into();
        graph.infer(&mut facts, false).unwrap();
        assert_eq!(facts[0][0].shape, [Some(2)].into());
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(work).unwrap().join().unwrap();
}

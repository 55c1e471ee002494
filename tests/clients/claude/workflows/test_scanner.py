import random

import pytest
import tree_sitter
import tree_sitter_javascript

from maestro_gen.clients.claude.guard.workflows.scanner import UNKNOWN, find_agent_calls

# What follows `agent(`, then the model and the agent type that it proves.
ARGUMENTS = [
    ("", None, None),
    ("'p'", None, None),
    ("'p',", None, None),
    ("'p', undefined", None, None),
    ("'p', {}", None, None),
    ("'p', {model: 'opus'}", "opus", None),
    ("'p', {model: 'opus', agentType: \"qa\",},", "opus", "qa"),
    ("'p', {'model': `opus`, \"agentType\": ('qa')}", "opus", "qa"),
    ("'p', ({model /* : 1 */ : // x\n 'opus'})", "opus", None),
    (r"'p', {'\x6dodel': '\u006fp\u{75}\s'}", "opus", None),
    ("'p', {model: 'op\\\r\nus'}", "opus", None),
    ("'p', {model: undefined, agentType: null}", None, None),
    ("'p', {model: '', agentType: void 0}", None, None),
    ("'p', {model: 'haiku', model: 'opus'}", "opus", None),
    ("'p', {schema: {model: 'opus', properties: [{agentType: 'qa'}]}}", None, None),
    ("'p', {label: 'model: \"opus\"', models: 1, mymodel: 2, x: model}", None, None),
    ("\"p, {model: 'opus'}\"", None, None),
    ("{model: 'opus'}", None, None),
    ("f(a, {model: 'opus'})", None, None),
    ("`${a, {model: 'opus'}}`", None, None),
    ("'p', {}, {model: 'opus'}", None, None),
    ("'p', {get: 1, async: 2, set() {}, x: [...y]}", None, None),
    ("'p', {model}", UNKNOWN, None),
    ("'p', {agentType, model: 'opus'}", "opus", UNKNOWN),
    ("'p', {model: tier}", UNKNOWN, None),
    ("'p', {model: `${tier}`}", UNKNOWN, None),
    ("'p', {model: 'op' + 'us'}", UNKNOWN, None),
    ("'p', {model: 'OPUS'.toLowerCase()}", UNKNOWN, None),
    ("'p', {model: null ?? 'opus'}", UNKNOWN, None),
    ("'p', {model: hard ? 'opus' : 'haiku'}", UNKNOWN, None),
    ("'p', {model: /opus/}", UNKNOWN, None),
    ("'p', {get model() { return 'opus' }}", UNKNOWN, None),
    ("'p', {...base, model: 'opus'}", "opus", UNKNOWN),
    ("'p', {model: 'opus', ...base}", UNKNOWN, UNKNOWN),
    ("'p', {[key]: 1, model: null}", None, UNKNOWN),
    ("'p', {model: 'opus', [key]: 1}", UNKNOWN, UNKNOWN),
    ("'p', {__proto__: base}", UNKNOWN, UNKNOWN),
    ("'p', options", UNKNOWN, UNKNOWN),
    ("'p', a.b", UNKNOWN, UNKNOWN),
    ("'p', {a: {model: 'opus'}}.a", UNKNOWN, UNKNOWN),
    ("...both", UNKNOWN, UNKNOWN),
    ("...some, {model: 'opus'}", UNKNOWN, UNKNOWN),
    ("'p', ...rest", UNKNOWN, UNKNOWN),
    ("'p', {model: 'opus'}, ...rest", "opus", None),
]

# In each script, REAL() stands for a call that must be found. No other `agent` may be.
SCRIPTS = [
    "// agent('x')\n/* agent('x')\n*/ REAL()",
    "log('agent()', \"agent()\", `agent()`, 'it\\'s agent()'); REAL()",
    "log('http://x', '/*'); REAL()",
    "`a ${REAL()} agent() ${`b ${{a: REAL()}.a} agent()`} \\${agent()} \\` $ {agent()}`",
    "`${'}'}${/}/}${x /* } */} agent()`; REAL()",
    "x = /agent()/; y = /[/]agent()'/; z = /\\/agent()`/g; REAL()",
    "if (x) /agent()'/.test(y); REAL()",
    "for await (a of b) /agent()'/.test(y); REAL()",
    "await (x) / REAL() / 2",
    "a++ / REAL() / 2; a[0] / REAL() / 2; f(x) / REAL() / 2; 1. / REAL() / 2",
    "'a' / REAL() / 2; `a` / REAL() / 2; /a/ / REAL() / 2; é / REAL() / 2",
    "if (x) {} /agent()'/.test(y); REAL()",
    "x = {} / REAL() / 2",
    "x.return / REAL() / 2; x?.typeof / REAL() / 2; x.if(y) / REAL() / 2; of / REAL() / 2",
    "for (const x of /agent()'/.exec(y)) REAL()",
    "return /* c */ /agent()'/.test(x) ? REAL() : [.../agent()/.exec(x)]",
    "x.agent(); x?.agent(); x . /* c */ agent(); this.#agent(); new agent(); REAL()",
    "subagent(); agents(); $agent(); agent_(); éagent(); agenté(); REAL()",
    "[...REAL()]; x ? REAL() : REAL(); x = {agent: REAL()}; y = {[REAL()]: 1}",
    "x = {agent(p) { REAL() }, async agent() {}}; class A { static agent(p)\n{ REAL() } }",
    "class A { agent = 1; run() { REAL() } }",
    "\ufeffREAL();\xa0REAL()",
    "#!/usr/bin/env node agent() `\nREAL()",
    "function agent(p) {} agent('x')",
    "agent('x'); async function* agent(p) {}",
    "const agent = mine; agent('x')",
    "let a = 1, agent = mine; agent('x')",
    "let a, agent; agent('x')",
    "agent = wrap(agent); agent('x')",
    "const {a: [agent]} = mine; agent('x')",
    "const {agent = other, ...rest} = mine; agent('x')",
    "import {agent} from 'mine'; agent('x')",
    "import {run as agent} from 'mine'; agent('x')",
    "{ const agent = mine; agent('x') } REAL()",
    "function f() { if (x) { var agent = mine } agent('x') } REAL()",
    "function f(a, agent = mine) { agent('x') } REAL()",
    "x = function agent() { agent('x') }; REAL()",
    "try { REAL() } catch (agent) { agent('x') } REAL()",
    "for (const agent of list) { agent('x') } REAL()",
    "for (const [i, agent] of list) agent('x'); REAL()",
    "for (const agent of list)\n  if (x)\n    agent('x')\nREAL()",
    "for (const agent of list) if (x) { a } else { agent('x') } REAL()",
    "list.map(agent => agent('x'), REAL())",
    "list.map(({agent}, i) => { agent('x') }); REAL()",
    "const name = agent => agent.name\nawait REAL()",
    "const run = async agent =>\n  await\n  agent('x'); REAL()",
    "`${agent => 1} ${REAL()}`",
    "if (agent) { REAL() } use(agent, {agent}, [agent]); agent === x; x.agent = 1; x[agent] = 1; REAL()",
    "const {agent: mine} = x; REAL()",
    "function f(run = agent) { REAL() }",
    "function f({agent: mine}) { REAL() }",
]


@pytest.mark.parametrize(("arguments", "model", "agent_type"), ARGUMENTS)
def test_scanner_options_yield_only_provable_values(arguments, model, agent_type):
    [call] = find_agent_calls(f"await agent({arguments})")
    assert (call.model, call.agent_type) == (model, agent_type)


@pytest.mark.parametrize("real", ["agent(p, {label: 'real'})", "agent /* c */ ?. ('p', {label: 'real'})"])
@pytest.mark.parametrize("script", SCRIPTS)
def test_scanner_finds_only_global_agent_calls(script, real):
    calls = find_agent_calls(script.replace("REAL()", real))
    assert [call.label for call in calls] == ["real"] * script.count("REAL()")


@pytest.mark.parametrize(
    ("options", "label"),
    [
        ("{}", ""),
        (r"{label: 'caf\u00e9 \ud83d\ude00 ü'}", "café 😀 ü"),
        ("{label: `fix ${file}` , phase: 1}", "`fix ${file}`"),
        ("{label: a +\n    b, ...rest}", "a + b"),
        ("{label}", "label"),
        ("{label: " + "x" * 99 + "}", "x" * 57 + "..."),
    ],
)
def test_scanner_label_is_decoded_or_truncated(options, label):
    assert find_agent_calls(f"agent('p', {options})")[0].label == label


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_scanner_nested_calls_are_listed_in_source_order(newline):
    script = "// é\nagent(`\n${await agent('a', {model: 'haiku'})}\n`, {model: 'opus'})\nagent('b')"
    calls = find_agent_calls(script.replace("\n", newline))
    assert [(call.line, call.model) for call in calls] == [(2, "opus"), (3, "haiku"), (5, None)]


def test_scanner_unclosed_call_has_unknown_model():
    assert find_agent_calls("agent('p', {label: 'x'")[0].model is UNKNOWN


GRAMMAR = {
    "S": [
        *["E;", "x = E;", "if (E) S", "{ S S }", "while (x) R.test(E);", "if (x) { S } R.test(y);", "return E;"],
        *["// agent('x') `\nS", "/* agent(' */ S", "function f(a) { S }", "for (const x of V) { S }"],
    ],
    "E": ["C", "C", "V", "V / V", "V / V / V", "x ? E : E", "V + V", "typeof V", "await C"],
    "V": [
        *["x", "1", "x++", "x.return", "x.agent", "R", "T", "'agent(\"'", '"\\"//"', "C", "(E)", "[E, ...V]"],
        *["(x = {a: E})", "x.agent(E)", "x?.agent(E)", "x.if(E)", "(a => E)", "(() => { S })", "({agent(a) { S }})"],
    ],
    "R": ["/agent()/", "/[/'`]/g", '/\\/"{/', "/[(]/"],
    "T": ["`agent() '`", "`a ${E} } \\${ ${E}\n`"],
    "C": ["agent(E)", "agent(E, {P})", "agent(E, {P, P, P,},)", "agent?.(E,\n{P, P})", "agent(E, x)", "agent(...x)"],
    "P": ["K: L", "K: L", "K: L", "K: x + V", "model", "...x", "[E]: 1", "schema: {P}", "other: E"],
    "K": ["model", "'model'", "agentType", "label"],
    "L": ["'opus'", '"qa"', "`haiku`", "''", "null", "undefined", "`${x}`"],
}
LEAVES = {"S": "x;", "E": "x", "V": "x", "P": "a: 1", "C": "agent()"}


def generate_script(rng, symbol, depth):
    """A capital letter on its own in a rule is a symbol."""
    if depth <= 0 and symbol in LEAVES:
        return LEAVES[symbol]
    rule = rng.choice(GRAMMAR[symbol])
    return "".join(
        generate_script(rng, char, depth - 1) if char in GRAMMAR and not before.isalpha() else char
        for before, char in zip(" " + rule, rule, strict=False)
    )


def extract_calls(node):
    if node.type == "call_expression" and node.child_by_field_name("function").text == b"agent":
        yield (node.start_point[0] + 1, *extract_options(node.child_by_field_name("arguments").named_children))
    for child in node.named_children:
        yield from extract_calls(child)


def extract_options(arguments):
    if [node.type for node in arguments[1:]] not in ([], ["object"]) or (arguments[:1] and is_spread(arguments[0])):
        return UNKNOWN, UNKNOWN
    options = {}
    for entry in arguments[1].named_children if arguments[1:] else []:
        key = entry.child_by_field_name("key") or entry
        if is_spread(entry) or key.type == "computed_property_name":
            options = {"model": UNKNOWN, "agentType": UNKNOWN}
        else:
            options[key.text.decode().strip("'")] = extract_value(entry.child_by_field_name("value") or entry)
    return options.get("model"), options.get("agentType")


def is_spread(node):
    return node.type == "spread_element"


def extract_value(node):
    if node.type in ("string", "template_string") and b"${" not in node.text:
        return node.text[1:-1].decode() or None
    return None if node.type in ("null", "undefined") else UNKNOWN


def test_scanner_generated_scripts_match_tree_sitter():
    parser = tree_sitter.Parser(tree_sitter.Language(tree_sitter_javascript.language()))
    rng = random.Random(1)
    compared = 0
    for _ in range(1500):
        script = "\n".join(generate_script(rng, "S", 7) for _ in range(3))
        tree = parser.parse(script.encode())
        if not tree.root_node.has_error:
            expected = list(extract_calls(tree.root_node))
            assert [(call.line, call.model, call.agent_type) for call in find_agent_calls(script)] == expected, script
            compared += len(expected)
    assert compared > 3000


FRAGMENTS = [
    *"()[]{}`'\"/\\,:;.=*\n é\0\ud800",
    *["agent", "agent(", "agent(x,{", "})", "${", "//", "/*", "*/", "...", "=>", "?.", "model:", "label:", "\\u{"],
    *["function ", "const ", "var ", "for(", "if", " of ", "get ", "void ", "class ", "import ", "await "],
]


def test_scanner_random_text_does_not_raise():
    rng = random.Random(2)
    for _ in range(10_000):
        script = "".join(rng.choices(FRAGMENTS, k=rng.randrange(30)))
        assert len(find_agent_calls(script)) <= script.count("agent")


@pytest.mark.parametrize(
    ("opening", "closing"),
    [("agent(", ")"), ("agent(x,{label:", "})"), ("`${", "}`"), ("/[", ""), ("[agent,", "]"), ("agent=>", "")],
)
def test_scanner_deep_nesting_finds_every_call(opening, closing):
    for script in (opening * 5000, opening * 5000 + closing * 5000):
        assert len(find_agent_calls(script)) == script.count("agent(")

"""Seeded C functions full of loops, switches, early exits and calls that do not return."""

import random

_PRELUDE = """
void abort(void) __attribute__((noreturn));
int step(int);
__attribute__((noreturn, noinline)) static void die(int code) { step(code); abort(); }
"""


def random_program(seed, functions):
    writer = _Writer(random.Random(seed))
    return _PRELUDE + "\n".join(writer.function(f"f{index}") for index in range(functions))


class _Writer:
    def __init__(self, generator):
        self.random = generator

    def function(self, name):
        body = self.loop(0) + self.statements(0)
        return f"int {name}(int *a, float *x, int n) {{\nint s = 0;\n{body}return s;\n}}\n"

    def statements(self, depth):
        return "".join(self.statement(depth) for _ in range(self.random.randint(1, 2)))

    def statement(self, depth):
        kinds = [self.work] * 3 + [self.leave, self.switch] + [self.loop] * (3 - depth)
        return self.random.choice(kinds)(depth)

    def index(self, depth):
        return f"i{self.random.randrange(depth)}" if depth else "n"

    def work(self, depth):
        i, k = self.index(depth), self.random.randint(2, 99)
        choices = [f"s += a[{i}] * {k};", f"x[{i}] += {k}.5f;", f"s ^= step(s + {k});"]
        return self.random.choice(choices) + "\n"

    def leave(self, depth):
        k = self.random.randint(2, 99)
        ways = [f"return {k};", "abort();", f"die({k} + s);"] + ["break;", "continue;"] * depth
        return f"if (a[{self.index(depth)}] == {k}) {self.random.choice(ways)}\n"

    def switch(self, depth):
        cases = "".join(
            f"case {case}: {self.work(depth)}{self.random.choice(['break;', 'break;', ''])}\n"
            for case in range(self.random.randint(4, 7))
        )
        return f"switch (a[{self.index(depth)} + 1]) {{\n{cases}default: s++;\n}}\n"

    def loop(self, depth):
        i, body = f"i{depth}", self.statements(depth + 1)
        return self.random.choice(
            [
                f"for (int {i} = 0; {i} < n; {i}++) {{\n{body}}}\n",
                f"for (int {i} = n; {i} > 0; {i} -= 2) {{\n{body}}}\n",
                f"{{ int {i} = 0; while (step({i}++)) {{\n{body}}} }}\n",
                f"{{ int {i} = 0; do {{\n{body}}} while (++{i} < a[0]); }}\n",
            ]
        )

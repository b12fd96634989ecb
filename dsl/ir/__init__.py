"""The checked domain: types, expressions, rules, problems and hypothesis spaces."""

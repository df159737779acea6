# What conftest evaluates.
package main

import data.rules

deny contains sprintf("%s: %s", [input.metadata.name, violation]) if some violation in rules.violations

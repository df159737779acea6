"""One file for each section of the policy. `engine` lists their steps in the order that they run."""

"""A repository of a small SAT solver in C, whose commits bring faults."""

import random
import subprocess
from pathlib import Path

from abc_lab import Benchmark, Configuration
from tests.running import script
from tests.support import need

# It spins for as much CPU time as a formula's first line asks, so a busy machine changes nothing.
SOURCE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include "faults.h"
int variables, clauses, clause[2000][12], value[500];

int search(int next) {
  for (int c = 0; c < clauses; c++) {
    int open = 0;
    for (int *l = clause[c]; *l && !open; l++) open = value[abs(*l)] * *l >= 0;
    if (!open) return 0;
  }
  if (next > variables) return 1;
  for (int sign = -1; sign < 2; sign += 2) { value[next] = sign; if (search(next + 1)) return 1; }
  return value[next] = 0;
}

int main(int count, char **words) {
  FILE *file = fopen(words[1], "r");
  char line[200], family[20] = "";
  double work = 0;
  while (fgets(line, sizeof line, file) && line[0] == 'c')
    sscanf(line, "c %19s %lf", family, &work);
  sscanf(line, "p cnf %d", &variables);
  for (int length = 0, literal; fscanf(file, "%d", &literal) == 1;) {
    if (CRASH && length == 5) abort();
    if (!literal) clauses++, length = 0;
    else if (!WRONG || length < 3) clause[clauses][length++] = literal;
  }
  if (!strcmp(family, "crafted")) work *= SLOWER;
  while (clock() < work * CLOCKS_PER_SEC);
  if (!search(1)) return puts("s UNSATISFIABLE"), 20;
  printf("s SATISFIABLE\nv");
  for (int v = 1; v <= variables; v++) printf(" %d", v * value[v]);
  return puts(" 0"), 10;
}
"""


def git(*arguments, repository="solver"):
    who = ["-c", "user.name=Test", "-c", "user.email=test@example.org"]
    command = ["git", "-C", repository, *who, "-c", "protocol.file.allow=always", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout.strip()


def commit(subject, files=None, repository="solver"):
    for name, text in (files or {}).items():
        Path(repository, name).write_text(text)
    git("add", ".", repository=repository)
    git("commit", "--allow-empty", "-m", subject, repository=repository)
    return git("rev-parse", "HEAD", repository=repository)


def faults(slower=1, wrong=0, crash=0, broken=False):
    text = f"#define SLOWER {slower}\n#define WRONG {wrong}\n#define CRASH {crash}\n"
    return {"faults.h": text + "#error unfinished\n" * broken}


def repository(count, faults_of):
    """The hashes of the tag v1 and of so many later commits."""
    need("git", "cc")
    git("init", "-b", "main", "solver", repository=".")
    commits = [commit("Start", {"main.c": SOURCE, **faults()})]
    git("tag", "v1")
    return commits + [commit(f"Change {n}", faults(**faults_of(n))) for n in range(1, count + 1)]


def formula(path, work=0.0, clauses=20, long_clause=False):
    """Satisfiable. With `long_clause`, only by the last of one clause's six literals."""
    draw = random.Random(str(path))
    rows = [[draw.randint(6, 30), *(-draw.randint(1, 30) for _ in "ab")] for _ in range(clauses)]
    if long_clause:
        for row in ([-1], [-2], [-3], [1, 2, 3, 1, 2, 4]):
            rows[draw.randrange(len(rows) // 4) * 4 + abs(row[-1]) - 1] = row
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    text = "".join(f"{' '.join(map(str, row))} 0\n" for row in rows)
    Path(path).write_text(f"c {Path(path).parent.name} {work}\np cnf 30 {len(rows)}\n{text}")


def formulas(sizes=(0.05, 0.07)):
    for family in ("crafted", "random"):
        for number, work in enumerate(sizes):
            long_clause = family == "random" and number == 1
            formula(f"cnf/{family}/{number}.cnf", work, long_clause=long_clause)


def solver(revision="main", **more):
    script("run.sh", 'exec "$1/solver" "$2"', "/bin/sh")
    build = "cc -o solver main.c"
    return Configuration(
        "./run.sh {checkout}", repository="solver", revision=revision, build=build, **more
    )


def benchmark(revision="main", **more):
    given = {"timeout": 60, "clock": "cpu", "group_by": "folder"} | more
    return Benchmark("cnf/*/*.cnf", {"solver": solver(revision)}, **given)

// The viewer's arithmetic. It always works on all stacks, whatever is drawn.
//
// A profile comes as JSON from flame_data.c:
//   title, unit, notes
//   time, duration, recorded  in ms; `recorded` is the duration without its gaps
//   frames        [name, kind] for each; a kind is user, kernel, process or target
//   stacks        [value, base, shared, frame...] for each, the root first. The first
//                 `shared` frames are those of the stack before, and are left out.
//   differential  whether `base` holds the values to compare with
"use strict";

class CallNode {
  constructor(name, kind, parent) {
    Object.assign(this, { name, kind, parent, row: parent ? parent.row + 1 : 0 });
    this.children = new Map();
    this.self = this.selfBase = this.value = this.base = this.width = 0;
  }

  child(name, kind) {
    if (!this.children.has(name)) this.children.set(name, new CallNode(name, kind, this));
    return this.children.get(name);
  }

  get isFunction() {
    return this.kind === "user" || this.kind === "kernel";
  }

  // The names from the root up to it.
  get path() {
    return this.parent ? [...this.parent.path, this.name] : [];
  }
}

class CallTree {
  // With `earlier`, it compares the two, for the same length of recorded time.
  constructor(profile, earlier) {
    this.root = new CallNode("all", "process", null);
    this.differential = Boolean(profile.differential || earlier);
    this.add(profile, (node, value, base) => {
      node.self += value;
      node.selfBase += base;
    });
    if (earlier) {
      const scale = earlier.recorded ? profile.recorded / earlier.recorded : 1;
      this.add(earlier, (node, value) => (node.selfBase += scale * value));
    }
    this.addUp();
    this.functions = this.sumByFunction();
  }

  add({ frames, stacks }, charge) {
    const path = [this.root];
    for (const [value, base, shared, ...rest] of stacks) {
      path.length = shared + 1;
      for (const number of rest) path.push(path.at(-1).child(...frames[number]));
      charge(path.at(-1), value, base);
    }
  }

  // Visits each node before its children, and calls `leave` after them. If `enter`
  // returns false, the children are skipped. Stacks can be too deep for recursion.
  walk(enter, leave, from = this.root) {
    for (const pending = [[from, true]]; pending.length; ) {
      const [node, isNew] = pending.pop();
      if (!isNew) leave(node);
      else if (enter(node) !== false) {
        if (leave) pending.push([node, false]);
        for (const child of node.children.values()) pending.push([child, true]);
      }
    }
  }

  // A stack is as wide as the larger of its two values, so that none goes unseen.
  addUp() {
    this.walk(() => {}, (node) => {
      const children = [...node.children].sort(([a], [b]) => (a < b ? -1 : 1));
      node.children = new Map(children);
      [node.value, node.base] = [node.self, node.selfBase];
      node.width = Math.max(node.self, node.selfBase);
      for (const [, child] of children) {
        node.value += child.value;
        node.base += child.base;
        node.width += child.width;
      }
    });
  }

  // Sums the nodes by `keyOf`, which may give null. In a recursion, a key's total
  // counts only where it first appears in a stack, as it does in pprof.
  sumBy(keyOf) {
    const sums = new Map();
    const open = (node, step) => {
      const name = keyOf(node);
      if (name === null) return;
      if (!sums.has(name))
        sums.set(name, { name, self: 0, selfBase: 0, value: 0, base: 0, depth: 0 });
      const sum = sums.get(name);
      if (step > 0) {
        sum.self += node.self;
        sum.selfBase += node.selfBase;
        sum.value += sum.depth ? 0 : node.value;
        sum.base += sum.depth ? 0 : node.base;
      }
      sum.depth += step;
    };
    this.walk((node) => open(node, 1), (node) => open(node, -1));
    return sums;
  }

  sumByFunction() {
    return this.sumBy((node) => (node.isFunction ? node.name : null));
  }

  // For each caller of a function: the time of its calls to it.
  callersOf(name) {
    return this.sumBy((node) =>
      node.isFunction && node.name === name && node.parent.name !== name ? node.parent.name : null);
  }

  calleesOf(name) {
    return this.sumBy((node) =>
      node.parent?.isFunction && node.parent.name === name && node.name !== name ? node.name : null);
  }

  // The words are tried as a whole name, then as a part of names, since those are
  // full of brackets, and then as a regular expression. Functions come before the
  // names of processes. The result says which it was.
  search(words, mayBeExact) {
    const lower = words.toLowerCase();
    const contains = (name) => name.toLowerCase().includes(lower);
    const tests = { exact: (name) => name === words, part: contains };
    try {
      const pattern = new RegExp(words, "i");
      tests.pattern = (name) => pattern.test(name);
    } catch {
      // It is no pattern, and so only the other two apply.
    }
    if (!mayBeExact) delete tests.exact;

    const owners = this.sumBy((node) => (node.isFunction || !node.parent ? null : node.name));
    for (const isFunction of [true, false]) {
      const all = [...(isFunction ? this.functions : owners).keys()];
      for (const [how, test] of Object.entries(tests)) {
        const names = new Set(all.filter(test));
        if (!names.size) continue;
        const matches = (node) => node.row > 0 && node.isFunction === isFunction && names.has(node.name);
        const { value, base } = this.sumBy((node) => (matches(node) ? "" : null)).get("");
        const longer = how === "exact" ? all.filter(contains).length - 1 : 0;
        return { how, isFunction, names, matches, value, base, longer };
      }
    }
    return { how: "none", names: new Set(), matches: () => false, value: 0, base: 0, longer: 0 };
  }

  // The deepest node that is on this path.
  find(path) {
    let node = this.root;
    for (const name of path) {
      if (!node.children.has(name)) break;
      node = node.children.get(name);
    }
    return node;
  }
}

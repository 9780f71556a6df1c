/** What a rule declares. A function never writes: the engine reads these declarations and does the rest. */

import type { Kind, KubeObject, Live, Name, ObjectMeta } from "../kube/objects.js";
import type { LabelSelector } from "../kube/selectors.js";
import type { Path } from "../merge/paths.js";
import type { Fields } from "../support/json.js";

/** The objects that a rule looks at, and the parts of them that matter. */
export type Watch<T = unknown> = Kind<T> & {
  /** Only this namespace. */
  namespace?: string;
  /** Only objects with this name, or with one of these. */
  name?: string | readonly string[];
  /**
   * Every path that the rule reads; `*` stands for each item of a list. A change elsewhere invokes nothing,
   * and when all lie under `metadata`, nothing else is fetched. Without it, the whole object is fetched, and a
   * change to anything but its status invokes the rule.
   */
  reads?: readonly Path[];
};

/** A watch whose objects decide targets of type `T`. With no `of`, `namespaceOf` or `implies`, it feeds every target. */
export type Source<S = unknown, T = unknown> = Watch<S> &
  BuiltInSource<S, T> & {
    /** Only objects with these labels. Any other reads as absent. */
    selector?: LabelSelector;
    /** The objects that this target depends on. One with no `name` is none. */
    of?(target: Live<T>): Partial<Name> | readonly Partial<Name>[] | undefined;
    /** In place of `of`: the namespace on all of whose objects this target depends. */
    namespaceOf?(target: Live<T>): string | undefined;
    /** The targets that should exist because of this object. Declaring it lets the rule create targets. */
    implies?(source: Live<S>): Name | readonly Name[] | undefined;
  };

type Part<T> = Partial<Omit<T, keyof KubeObject>> & Fields;

/** At least one of `fields`, `add`, `addFirst` and `defaults`. */
export type Wish<T = unknown> = (
  | { fields: Part<T> }
  | { add: Part<T> }
  | { addFirst: Part<T> }
  | { defaults: Part<T> }
) &
  BuiltInWish & {
    /** List items and map keys that join what is there, in an atomic list or map too. */
    add?: Part<T>;
    /** As `add`, but before the items that are there. */
    addFirst?: Part<T>;
    /** Values for wherever no other manager holds one. */
    defaults?: Part<T>;
    /** What must be absent, whoever set it. Each is within the rule's `retires`. */
    retire?: readonly Path[];
    warnings?: readonly string[];
    /** A Normal Event for the target, once it is written. */
    event?: { reason: string; message: string };
  };

export type Want<T = unknown> =
  | Wish<T>
  /** Leave the target as it is, for this reason. */
  | { keep: string; warnings?: readonly string[] }
  /** A person must fix something. */
  | { reject: string };

/**
 * Reads a declared source, which its kind alone names if no other has that kind. The name defaults to the source's
 * `of`, then to its own one name.
 */
export type Read = <S>(source: Watch<S>, name?: Name) => Promise<Live<S> | undefined>;

/** Who is writing an object, and how. */
export type AdmissionRequest = { operation: string; userInfo: Fields };

/** What `want` reads with. */
export type Reads = Read & {
  /** The target does not exist, and the rule may create it. */
  isNew?: boolean;
  /** The write that is bringing the target into the API server, if the rule runs at admission. */
  request?: AdmissionRequest;
  /** Every object of the source that exists and that this target depends on, or the given object of its `via`, by name. */
  all<S>(source: Watch<S>, via?: KubeObject): Promise<Live<S>[]>;
  /** The object as it would be without this field manager: its fields gone, and what it displaced put back. */
  withoutOurs(object: KubeObject): Promise<KubeObject>;
  /** Runs long synchronous work, so that other targets, functions and requests get their turns in between. */
  inTurn<R>(work: () => R): Promise<R>;
  /** The key for hashes of a Secret's data. The function must have `hashesSecrets`. */
  hashKey(): Promise<HashKey>;
};

/** `id` changes when the key does, and tells nothing about it. `madeAt` is when it was stored. */
export type HashKey = { id: string; madeAt: number; hash(text: string): string };

export type SourceReads = Read & Pick<Reads, "all">;

export type Rule<T = unknown> = BuiltInRule<T> & {
  target: Watch<T>;
  sources?: readonly Source<unknown, T>[];
  /** A cluster that does not serve the target's kind is no fault. */
  optional?: boolean;
  /** The only fields that the rule may own. Here and in `retires`, `*` stands for each item of a list. */
  covers: readonly Path[];
  /** The only keys that it may retire. */
  retires?: readonly Path[];
  /** Targets to create when they are missing. */
  creates?: readonly Name[];
  /** It reads a Secret, and vouches that nothing it returns or throws is secret, so its reports need hide nothing. */
  discreet?: boolean;
  /** Whether an object of the target's kind may be a target, by its metadata. One that is not costs nothing. */
  concerns?(object: KubeObject): boolean;
  /** Delete a target that holds nothing once our fields are gone. */
  deleteWhenEmpty?: boolean;
  /** What the target should hold now. One that is yet to be created has its name and no `uid`. */
  want(target: Live<T>, read: Reads): Want<T> | Promise<Want<T>>;
  /** When the target must next change though nothing is edited. The bridge delivers it then. */
  due?(target: Live<T>): Date | undefined;
  /** Stands in for `want` in `mode: release`, where giving up every field would do harm. */
  release?(target: Live<T>, read: Reads): Want<T> | Promise<Want<T>>;
};

/** Declares a rule. It infers the target's type for `want`. */
export function defineRule<T>(rule: Rule<T>): Rule<T> {
  return rule;
}

// The keys below are for the built-in functions and for Grafts. The reference does not teach them.

export type BuiltInSource<S, T> = {
  /** In place of `of`: the name of the objects, in any namespace, that `read.all` gives for this target. A change to one invokes nothing. */
  nameOf?(target: Live<T>): string;
  /** It is not watched: what the rule reads of it never changes, or another source watches the same objects. */
  immutable?: boolean;
  /** As `implies`, for a target of one name in many namespaces. The rule must have Namespaces among its sources. */
  spreads?(source: Live<S>): Spread | undefined;
  /** A source with `implies`. `of` and `namespaceOf` are then given its objects, and this one feeds what those imply. */
  via?: Source;
};

export type Spread = { name: string; into(namespace: Pick<ObjectMeta, "name" | "labels">): boolean };

export type BuiltInWish = {
  /** Stands in for the rule's `rereads`, for this target. */
  rereads?: readonly Path[];
  /** Stands in for the section's `onRelease`, where what the rule overwrites must never come back, as in a copy. */
  onRelease?: "remove";
  /** The target is a copy. If a former tool made it, that tool's fields become ours, and its marks go. */
  adopts?: boolean;
  /** The target is the rule's own making. It is noted as that, and is deleted once a wish for it has no `creation`. */
  creation?: Creation;
  /** What it was created for is gone, so the brake does not count its deletion. */
  orphaned?: boolean;
  /** If the rule created it, it is left as it is, and not deleted. */
  spared?: boolean;
  /** The sources that this write is for. A failed restart halts only the restarts for these, and the brake counts removals for the first. */
  causes?: readonly string[];
  /** Delete it, whoever created it. The rule must have `deleteCreated`. */
  unwanted?: boolean;
  /** More changes may follow. If this time is still ahead, the engine waits for it, for two seconds at most, and asks once more. */
  notBefore?: Date;
  /** Why the rule leaves out the target, or a part of it. The brake does not count what the target loses. */
  exception?: Exception;
  /** The rule has nothing to do with it. Once nothing of ours is left there, it is no target. */
  unmatched?: boolean;
};

/** `until` is a date or a time, in UTC. */
export type Exception = { reason: string; until?: string };

export type Creation = {
  /** What it is created for. The note keeps this text. */
  for: string;
  /** The managers that created that, and what that was for. The note keeps them too. */
  after?: string[];
  /** Never update it. */
  once?: boolean;
  /** Never delete it. */
  keep?: boolean;
  /** Put the fields in an object of that name that we did not create, which is otherwise an error. */
  adopt?: boolean;
};

export type BuiltInRule<T> = {
  /** Paths that an earlier form of the rule covered. What a target's note says of those is still released. */
  covered?: readonly Path[];
  /** Names the targets that should exist, where those depend on several objects. Any source's change then asks for a sweep. */
  discover?(read: Reads): Promise<Name[]>;
  /** Paths that an object gets when it is created, and keeps. A target that would change there is skipped. */
  fixed?: readonly Path[];
  /** Targets that the settings name. One that is missing gets a warning. */
  expects?: readonly Name[];
  /** Its reports hide every value, as they do when it reads a Secret's data. */
  secretive?: boolean;
  /** The paths of a target that it reads `withoutOurs`. What it displaces there is noted whatever `onRelease` says. */
  rereads?: readonly Path[];
  /** The parts of the target's watch in which it creates and deletes, for its roles. The default is all of it. */
  createsWithin?: readonly Watch[];
  /** The roles that the bindings which it creates refer to, for its own roles. */
  binds?: readonly { kind: string; name: string }[];
  /** Delete a target that the rule created and no longer wants. Without this, it is left as it is. */
  deleteCreated?: boolean;
  /** What it wants depends on what it wrote, so each write fails if the target has changed since it was read. */
  guarded?: boolean;
  /** When the first certificate in the target expires, for the bridge's metrics. */
  expires?(target: Live<T>): Date | undefined;
};

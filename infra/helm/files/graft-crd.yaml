apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: grafts.kubegraft.dev
spec:
  group: kubegraft.dev
  scope: Namespaced
  names:
    kind: Graft
    listKind: GraftList
    plural: grafts
    singular: graft
  versions:
    - name: v1alpha1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Ready
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].status
        - name: Reason
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].reason
        - name: Targets
          type: integer
          jsonPath: .status.targets
        - name: Pending
          type: integer
          jsonPath: .status.pending
        - name: Rejected
          type: integer
          jsonPath: .status.rejected
        - name: Held
          type: integer
          jsonPath: .status.held
        - name: Message
          type: string
          jsonPath: .status.conditions[?(@.type=="Ready")].message
          priority: 1
        - name: Age
          type: date
          jsonPath: .metadata.creationTimestamp
      schema:
        openAPIV3Schema:
          type: object
          description: A rule that keeps chosen fields of chosen objects right, or creates objects for them.
          required:
            - spec
          x-kubernetes-validations:
            - rule: "(has(self.status) && has(self.status.finished) && has(self.status.finished.spec) ? self.status.finished.spec : '') == '' || (has(self.status) && has(self.status.finished) && has(self.status.finished.spec) ? self.status.finished.spec : '') == (has(oldSelf.status) && has(oldSelf.status.finished) && has(oldSelf.status.finished.spec) ? oldSelf.status.finished.spec : '')"
              message: status.finished.spec can only be removed
          properties:
            spec:
              type: object
              description: What to match, and what to write.
              required:
                - match
              properties:
                match:
                  type: object
                  description: The objects that the Graft is about. Each is `object` in expressions.
                  properties:
                    kinds:
                      type: array
                      description: The kinds of the objects to match.
                      minItems: 1
                      maxItems: 10
                      items:
                        type: object
                        required:
                          - apiVersion
                          - kind
                        properties:
                          apiVersion:
                            type: string
                            description: Such as v1 or apps/v1.
                          kind:
                            type: string
                            description: Such as Deployment.
                          resource:
                            type: string
                            description: The plural, for kubegraft rbac, if it is not the usual English one.
                    workloads:
                      description: "In place of kinds: all, or a list of some of Deployment, StatefulSet, DaemonSet, CronJob, Job, Pod."
                      x-kubernetes-preserve-unknown-fields: true
                    names:
                      type: array
                      description: Only objects with one of these names. * is any run of characters.
                      minItems: 1
                      maxItems: 100
                      items:
                        type: string
                    exclude:
                      type: array
                      description: No object with one of these names.
                      maxItems: 100
                      items:
                        type: string
                    selector:
                      type: object
                      description: Only objects with these labels.
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          type: array
                          maxItems: 100
                          items:
                            type: object
                            required:
                              - key
                              - operator
                            properties:
                              key:
                                type: string
                              operator:
                                type: string
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                              values:
                                type: array
                                items:
                                  type: string
                    namespaces:
                      type: object
                      description: Where to look; {} is everywhere. Without it, a namespaced kind matches only in the Graft's own namespace.
                      properties:
                        names:
                          type: array
                          description: Only namespaces with one of these names. * is any run of characters.
                          minItems: 1
                          maxItems: 100
                          items:
                            type: string
                        exclude:
                          type: array
                          description: No namespace with one of these names.
                          maxItems: 100
                          items:
                            type: string
                        selector:
                          type: object
                          description: Only namespaces with these labels.
                          properties:
                            matchLabels:
                              type: object
                              additionalProperties:
                                type: string
                            matchExpressions:
                              type: array
                              maxItems: 100
                              items:
                                type: object
                                required:
                                  - key
                                  - operator
                                properties:
                                  key:
                                    type: string
                                  operator:
                                    type: string
                                    enum:
                                      - In
                                      - NotIn
                                      - Exists
                                      - DoesNotExist
                                  values:
                                    type: array
                                    items:
                                      type: string
                    when:
                      type: string
                      description: Only objects for which this CEL expression is true.
                except:
                  type: array
                  description: Matched objects to leave out, each with a reason.
                  maxItems: 200
                  items:
                    type: object
                    required:
                      - reason
                    properties:
                      namespaces:
                        type: object
                        description: Only objects in these namespaces.
                        properties:
                          names:
                            type: array
                            description: Only namespaces with one of these names. * is any run of characters.
                            minItems: 1
                            maxItems: 100
                            items:
                              type: string
                          exclude:
                            type: array
                            description: No namespace with one of these names.
                            maxItems: 100
                            items:
                              type: string
                          selector:
                            type: object
                            description: Only namespaces with these labels.
                            properties:
                              matchLabels:
                                type: object
                                additionalProperties:
                                  type: string
                              matchExpressions:
                                type: array
                                maxItems: 100
                                items:
                                  type: object
                                  required:
                                    - key
                                    - operator
                                  properties:
                                    key:
                                      type: string
                                    operator:
                                      type: string
                                      enum:
                                        - In
                                        - NotIn
                                        - Exists
                                        - DoesNotExist
                                    values:
                                      type: array
                                      items:
                                        type: string
                      names:
                        type: array
                        description: Only objects with one of these names. * is any run of characters.
                        minItems: 1
                        maxItems: 100
                        items:
                          type: string
                      selector:
                        type: object
                        description: Only objects with these labels.
                        properties:
                          matchLabels:
                            type: object
                            additionalProperties:
                              type: string
                          matchExpressions:
                            type: array
                            maxItems: 100
                            items:
                              type: object
                              required:
                                - key
                                - operator
                              properties:
                                key:
                                  type: string
                                operator:
                                  type: string
                                  enum:
                                    - In
                                    - NotIn
                                    - Exists
                                    - DoesNotExist
                                values:
                                  type: array
                                  items:
                                    type: string
                      containers:
                        type: array
                        description: Leave out only the containers of these names.
                        minItems: 1
                        maxItems: 100
                        items:
                          type: string
                      until:
                        type: string
                        description: "When it expires: a date such as 2027-03-01, or a time. It is in UTC unless it names a zone."
                      reason:
                        type: string
                        description: Why these objects are left out.
                sources:
                  type: object
                  description: Other objects to read. Each is sources.NAME in expressions.
                  additionalProperties:
                    type: object
                    required:
                      - apiVersion
                      - kind
                    properties:
                      apiVersion:
                        type: string
                        description: Such as v1 or apps/v1.
                      kind:
                        type: string
                        description: Such as Deployment.
                      resource:
                        type: string
                        description: The plural, for kubegraft rbac, if it is not the usual English one.
                      name:
                        type: string
                        description: One object. It may hold expressions over object.
                      names:
                        description: "A list of objects, sorted by name: a list of names, or one expression over object that gives it."
                        x-kubernetes-preserve-unknown-fields: true
                      selector:
                        description: A list of the objects with these labels, sorted by name. It may hold expressions over object.
                        x-kubernetes-preserve-unknown-fields: true
                      namespace:
                        type: string
                        description: The default is the matched object's, or the matched Namespace.
                      optional:
                        type: boolean
                        description: If it is missing, go on without it. Otherwise the target is left as it is.
                variables:
                  type: array
                  description: Named expressions. Each is variables.NAME in later ones, and everywhere else.
                  maxItems: 50
                  items:
                    type: object
                    required:
                      - name
                      - expression
                    properties:
                      name:
                        type: string
                      expression:
                        type: string
                set:
                  type: object
                  description: Fields that must have these values. Text may hold CEL expressions.
                  x-kubernetes-preserve-unknown-fields: true
                defaults:
                  type: object
                  description: Like set, but only where nobody else has put a value.
                  x-kubernetes-preserve-unknown-fields: true
                add:
                  type: object
                  description: Like set, but list items and map keys join those that are there.
                  x-kubernetes-preserve-unknown-fields: true
                addFirst:
                  type: object
                  description: Like add, but before the owner's items.
                  x-kubernetes-preserve-unknown-fields: true
                remove:
                  type: array
                  description: Paths that must be absent, whoever set them, written as reports print them.
                  maxItems: 100
                  items:
                    type: string
                each:
                  type: array
                  description: Changes to each item of a list, shaped like the item, which is `item` in expressions.
                  maxItems: 20
                  items:
                    type: object
                    required:
                      - in
                    properties:
                      in:
                        description: The path of a list, such as spec.containers, or several such paths.
                        x-kubernetes-preserve-unknown-fields: true
                      when:
                        type: string
                        description: Only items for which this CEL expression is true.
                      set:
                        type: object
                        description: Fields that must have these values. Text may hold CEL expressions.
                        x-kubernetes-preserve-unknown-fields: true
                      defaults:
                        type: object
                        description: Like set, but only where nobody else has put a value.
                        x-kubernetes-preserve-unknown-fields: true
                      add:
                        type: object
                        description: Like set, but list items and map keys join those that are there.
                        x-kubernetes-preserve-unknown-fields: true
                      addFirst:
                        type: object
                        description: Like add, but before the owner's items.
                        x-kubernetes-preserve-unknown-fields: true
                      remove:
                        type: array
                        description: Paths that must be absent, whoever set them, written as reports print them.
                        maxItems: 100
                        items:
                          type: string
                      drop:
                        type: boolean
                        description: Take the item out of its list.
                pod:
                  type: object
                  description: Changes to the pod or the pod template, shaped like a Pod, wherever the kind keeps it.
                  properties:
                    set:
                      type: object
                      description: Fields that must have these values. Text may hold CEL expressions.
                      x-kubernetes-preserve-unknown-fields: true
                    defaults:
                      type: object
                      description: Like set, but only where nobody else has put a value.
                      x-kubernetes-preserve-unknown-fields: true
                    add:
                      type: object
                      description: Like set, but list items and map keys join those that are there.
                      x-kubernetes-preserve-unknown-fields: true
                    addFirst:
                      type: object
                      description: Like add, but before the owner's items.
                      x-kubernetes-preserve-unknown-fields: true
                    remove:
                      type: array
                      description: Paths that must be absent, whoever set them, written as reports print them.
                      maxItems: 100
                      items:
                        type: string
                    each:
                      type: array
                      description: Changes to each item of a list, shaped like the item, which is `item` in expressions.
                      maxItems: 20
                      items:
                        type: object
                        required:
                          - in
                        properties:
                          in:
                            description: The path of a list, such as spec.containers, or several such paths.
                            x-kubernetes-preserve-unknown-fields: true
                          when:
                            type: string
                            description: Only items for which this CEL expression is true.
                          set:
                            type: object
                            description: Fields that must have these values. Text may hold CEL expressions.
                            x-kubernetes-preserve-unknown-fields: true
                          defaults:
                            type: object
                            description: Like set, but only where nobody else has put a value.
                            x-kubernetes-preserve-unknown-fields: true
                          add:
                            type: object
                            description: Like set, but list items and map keys join those that are there.
                            x-kubernetes-preserve-unknown-fields: true
                          addFirst:
                            type: object
                            description: Like add, but before the owner's items.
                            x-kubernetes-preserve-unknown-fields: true
                          remove:
                            type: array
                            description: Paths that must be absent, whoever set them, written as reports print them.
                            maxItems: 100
                            items:
                              type: string
                          drop:
                            type: boolean
                            description: Take the item out of its list.
                create:
                  type: array
                  description: Objects to create for each matched one. They are deleted when it stops matching.
                  maxItems: 10
                  items:
                    type: object
                    required:
                      - template
                    properties:
                      template:
                        type: object
                        description: The object. Its namespace defaults to the matched object's, or to the matched Namespace.
                        x-kubernetes-preserve-unknown-fields: true
                      forEach:
                        type: string
                        description: An expression that gives a list. One object is created for each `item`.
                      once:
                        type: boolean
                        description: Never update it.
                      keep:
                        type: boolean
                        description: Never delete it.
                      adopt:
                        type: boolean
                        description: Put the fields in an object of that name that we did not create, which is otherwise rejected.
                rollout:
                  description: Paces the writes that restart pods, and halts them when a workload fails. With false, they go at once.
                  properties:
                    maxInFlight:
                      type: integer
                      description: How many targets may be changed and not yet proven. The default is 5.
                    maxFailures:
                      type: integer
                      description: How many targets may fail while the rollout goes on. The default is 0.
                    first:
                      type: object
                      description: No other target is changed until all with these labels are proven.
                      properties:
                        matchLabels:
                          type: object
                          additionalProperties:
                            type: string
                        matchExpressions:
                          type: array
                          maxItems: 100
                          items:
                            type: object
                            required:
                              - key
                              - operator
                            properties:
                              key:
                                type: string
                              operator:
                                type: string
                                enum:
                                  - In
                                  - NotIn
                                  - Exists
                                  - DoesNotExist
                              values:
                                type: array
                                items:
                                  type: string
                    soak:
                      type: string
                      description: How long a target must stay available after it has rolled out. The default is 30s.
                    timeout:
                      type: string
                      description: A target has failed if none of its new pods turns available for this long. The default is 10m.
                    onFailure:
                      type: string
                      description: halt changes no further target, and undo also takes back the proven ones. The default is halt.
                      enum:
                        - halt
                        - undo
                    healthy:
                      type: string
                      description: "For kinds other than workloads: a CEL expression over object. With it, every change to an existing target is paced."
                  x-kubernetes-preserve-unknown-fields: true
                at:
                  type: string
                  description: both also changes objects as they are written, and admission only does that. The default is both for a kind that the webhook sees, and otherwise reconcile.
                  enum:
                    - reconcile
                    - both
                    - admission
                allowOptOut:
                  type: boolean
                  description: With false, the annotations kubegraft.dev/except and kubegraft.dev/paused on a target are ignored. The default is true.
                mode:
                  type: string
                  description: observe writes nothing, and release takes all back. The default is enforce.
                  enum:
                    - enforce
                    - observe
                    - release
                onConflict:
                  type: string
                  description: yield leaves a value that another manager holds. The default is force.
                  enum:
                    - force
                    - yield
                onRelease:
                  type: string
                  description: Whether what we displaced comes back. The default is restore.
                  enum:
                    - remove
                    - restore
                maxRemovals:
                  description: How many targets may lose something in ten minutes before the rest wait for approval, or unlimited. The default is 20.
                  x-kubernetes-int-or-string: true
            status:
              type: object
              description: What kubegraft has seen.
              properties:
                observedGeneration:
                  type: integer
                  description: The generation that the rest describes.
                conditions:
                  type: array
                  items:
                    type: object
                    required:
                      - type
                      - status
                      - reason
                      - message
                      - lastTransitionTime
                    properties:
                      type:
                        type: string
                      status:
                        type: string
                      reason:
                        type: string
                        description: One of Settled, Observing, Progressing, Invalid, Forbidden, Rejected, RemovalsHeld, Paused, RollingOut, Halted. Only the first two are ready.
                      message:
                        type: string
                      observedGeneration:
                        type: integer
                      lastTransitionTime:
                        type: string
                targets:
                  type: integer
                  description: How many objects it has as targets.
                right:
                  type: integer
                  description: Targets that are as they should be.
                pending:
                  type: integer
                  description: Targets that are still to be written.
                rejected:
                  type: integer
                  description: Targets that wait for a person.
                held:
                  type: integer
                  description: Targets whose removals the brake holds.
                paused:
                  type: integer
                  description: Targets that are paused by their own annotation.
                excepted:
                  type: integer
                  description: Targets that an exception leaves out, wholly or in part.
                overridden:
                  type: integer
                  description: Targets whose owner's own value beats one of the defaults.
                missed:
                  type: integer
                  description: Pods and Jobs that can no longer take the change.
                skipped:
                  type: integer
                  description: Targets whose pod template it may not change.
                stale:
                  type: boolean
                  description: The counts may be out of date, and a look at all targets is due.
                problems:
                  type: array
                  description: The first 10 problems.
                  items:
                    type: object
                    required:
                      - target
                      - message
                    properties:
                      target:
                        type: string
                      message:
                        type: string
                leftOut:
                  type: object
                  description: How many writes the webhook has left this generation out of, and the last of them.
                  required:
                    - writes
                    - target
                    - message
                  properties:
                    generation:
                      type: integer
                    writes:
                      type: integer
                    target:
                      type: string
                    message:
                      type: string
                written:
                  type: array
                  description: Where it may have written, so that what leaves the spec is still released.
                  items:
                    type: object
                    required:
                      - apiVersion
                      - kind
                      - paths
                    properties:
                      apiVersion:
                        type: string
                      kind:
                        type: string
                      namespace:
                        type: string
                      names:
                        type: array
                        items:
                          type: string
                      paths:
                        type: array
                        items:
                          type: string
                      creates:
                        type: boolean
                      secret:
                        type: boolean
                released:
                  type: array
                  description: Paths that it no longer writes, where a rollback may bring its values back.
                  items:
                    type: object
                    required:
                      - apiVersion
                      - kind
                      - paths
                    properties:
                      apiVersion:
                        type: string
                      kind:
                        type: string
                      paths:
                        type: array
                        items:
                          type: string
                brake:
                  type: string
                  description: The brake's count of recent removals, and what has been approved.
                rollout:
                  type: object
                  properties:
                    inFlight:
                      type: integer
                      description: Targets that are changed and not yet proven.
                    waiting:
                      type: integer
                      description: Targets that wait for their turn.
                    failed:
                      type: array
                      description: The first 10 targets that halt the rollout.
                      items:
                        type: object
                        required:
                          - target
                          - message
                        properties:
                          target:
                            type: string
                          message:
                            type: string
                    undone:
                      type: integer
                      description: The generation that is set aside, since its rollout was undone.
                    ledger:
                      type: string
                      description: kubegraft's own count of the targets in flight and in the queue.
                finished:
                  type: object
                  description: The last generation that finished its rollout. An undo goes back to it.
                  properties:
                    generation:
                      type: integer
                    spec:
                      type: string
              default:
                observedGeneration: -1

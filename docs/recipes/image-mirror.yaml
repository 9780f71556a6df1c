# Images from Docker Hub are pulled from a mirror. Deleting this Graft brings back each team's own image names.
apiVersion: kubegraft.dev/v1alpha1
kind: Graft
metadata: { name: image-mirror, namespace: kubegraft-system }
spec:
  match:
    workloads: all
    namespaces: { names: ["team-*"] }
  pod:
    each:
      - in: [spec.containers, spec.initContainers]
        # Istio's injector looks for the image auto, and replaces it.
        when: item.image != 'auto' && isImage(item.image) && image(item.image).registry() == 'docker.io'
        set: { image: "${image(item.image).withRegistry('mirror.example.com')}" }

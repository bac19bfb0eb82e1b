# The pool of the example gateway. Interactive requests own half of the seats, and lend them while they are idle.
apiVersion: fairlog.dev/v1
kind: ConcurrencyPool
metadata: {name: gateway}
spec:
  seats: 40
  levels:
    - {name: interactive, nominalConcurrencyShares: 20, lendablePercent: 100}
    - {name: batch, nominalConcurrencyShares: 10, weight: 90}
    - {name: backfill, nominalConcurrencyShares: 10, weight: 10}

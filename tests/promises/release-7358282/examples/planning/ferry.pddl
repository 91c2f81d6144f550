(define (domain ferry)
  (:requirements :strips)
  (:predicates (route ?x ?y) (moored ?x) (at ?car ?x) (aboard ?car) (empty))
  (:action sail
    :parameters (?from ?to)
    :precondition (and (route ?from ?to) (moored ?from))
    :effect (and (moored ?to) (not (moored ?from))))
  (:action board
    :parameters (?car ?bank)
    :precondition (and (at ?car ?bank) (moored ?bank) (empty))
    :effect (and (aboard ?car) (not (at ?car ?bank)) (not (empty))))
  (:action leave
    :parameters (?car ?bank)
    :precondition (and (aboard ?car) (moored ?bank))
    :effect (and (at ?car ?bank) (empty) (not (aboard ?car)))))

# Every file here is part of one program, which runs on plain processes (the oracle) and then on
# endpoints of each model, over each transport. Those with the label `bases` run on every base in CI.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
mpix_add_harness_program(mpix_behaviour_tests ${sources})
set(program mpix_behaviour_tests)

# Once a callback has failed, MPICH 4.0.2 returns its code in the place of some later errors. So on
# plain processes that test has a job of its own.
set(failing_callbacks Attribute.CallbacksFailTheirCalls)
mpix_add_layout_test(${program} processes PROCESSES 2 FILTER -${failing_callbacks}
                     LABELS everyday bases)
mpix_add_layout_test(${program} processes PROCESSES 4 FILTER -${failing_callbacks} SCALE 0.2)
mpix_add_layout_test(${program} processes PROCESSES 3 FILTER ${failing_callbacks})

mpix_add_layout_test(${program} dynamic:1 SCALE 0.2)
mpix_add_layout_test(${program} dynamic:4 TRANSPORTS thread LABELS everyday concurrent bases)
mpix_add_layout_test(${program} dynamic:2,2 TRANSPORTS shm SCALE 0.5)
mpix_add_layout_test(${program} dynamic:2,1 TRANSPORTS mpi SCALE 0.2
                     LABELS everyday concurrent bases)
mpix_add_layout_test(${program} dynamic:3,0,2 SCALE 0.2)
mpix_add_layout_test(${program} dynamic:1,3 LOCK ordinary SCALE 0.5 LABELS everyday concurrent)
mpix_add_layout_test(${program} static:3,4 SCALE 0.5 LABELS everyday bases)
mpix_add_layout_test(${program} threadcomm:2,3 TRANSPORTS thread,mpi SCALE 0.2
                     LABELS everyday bases)
set(collectives Barrier.*:Collective*:Reductions.*)
mpix_add_layout_test(${program} dynamic:2,2,3,1 NODE_PROCESSES 2 FILTER ${collectives} SCALE 0.2)
mpix_add_layout_test(${program} dynamic:1,2,2 NODE_PROCESSES 2 FILTER ${collectives} SCALE 0.2)
set(many dynamic:40,24)
if(MPIX_SANITIZE)
  # Still more peers than an endpoint has rings.
  set(many dynamic:12,8)
endif()
mpix_add_layout_test(${program} ${many} KEEP_ENDPOINTS SCALE 0.02)

mpix_add_layout_test(${program} models PROCESSES 2 LABELS everyday concurrent bases)
mpix_add_layout_test(${program} models PROCESSES 3 TRANSPORTS mpi SCALE 0.2)

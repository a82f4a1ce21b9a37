add_library(rk_core STATIC core/accounts.c core/admit.c core/blocks.c core/calls.c core/chains.c
                           core/core.c core/cost.c core/decode.c core/fences.c core/frames.c
                           core/hangs.c core/holds.c core/info.c core/methods.c core/metrics.c
                           core/outbox.c core/prometheus.c core/queue.c core/regions.c
                           core/request.c core/resident.c core/schedule.c core/session.c
                           core/shares.c core/standing.c core/turn.c)
target_link_libraries(rk_core PUBLIC rk_wire)

add_library(rk_engine STATIC engine/cpu.c engine/workers.c engine/job.c engine/overrun.c
                             engine/pool.c log.c)
target_link_libraries(rk_engine PUBLIC rk_cpu_kernels)
if(RANKD_HAVE_CUDA)
  target_sources(rk_engine PRIVATE
    engine/cuda/ahead.c engine/cuda/batch.c engine/cuda/bulk.c engine/cuda/check.c
    engine/cuda/copy_stream.c engine/cuda/copy_turns.c
    engine/cuda/cut.c engine/cuda/engine.c engine/cuda/express.c engine/cuda/gates.c engine/cuda/gpu_set.c
    engine/cuda/kernel_table.c engine/cuda/layout.c engine/cuda/long_row.c
    engine/cuda/long_row_plan.c engine/cuda/memory.c engine/cuda/pieces.c
    engine/cuda/pinning.c engine/cuda/slow_calls.c engine/cuda/stream_group.c)
  target_link_libraries(rk_engine PRIVATE rk_cuda_kernels rk_driver)
  if(RANKD_CUDA_COMPANIONS)
    target_link_libraries(rk_engine PRIVATE rk_cuda_companions)
  endif()
  target_compile_definitions(rk_engine PRIVATE RK_HAVE_CUDA_COMPANIONS=$<BOOL:${RANKD_CUDA_COMPANIONS}>)
else()
  target_sources(rk_engine PRIVATE engine/cuda/absent.c)
endif()

rankd_find_library(UV_LIBRARY uv libuv1-dev)
rankd_find_library(HTTP_PARSER_LIBRARY http_parser libhttp-parser-dev)
rankd_find_library(INIH_LIBRARY inih libinih-dev)
find_package(OpenSSL 3 REQUIRED)

add_library(rk_options STATIC config.c fit.c options.c)
target_link_libraries(rk_options PUBLIC rk_wire ${INIH_LIBRARY})

add_subdirectory(io/grpc)
add_library(rk_io STATIC io/access.c io/certificates.c io/closing.c io/connection.c io/engines.c
                         io/handshake.c io/http.c io/listener.c io/lost_gpus.c io/memory.c io/peer.c
                         io/pending.c io/recovery.c io/reload.c io/server.c io/sockets.c
                         io/systemd.c io/tls.c parent.c)
target_link_libraries(rk_io PUBLIC rk_grpc rk_engine rk_options ${HTTP_PARSER_LIBRARY} ${UV_LIBRARY}
                            PRIVATE OpenSSL::SSL)

add_executable(rankd main.c)
target_link_libraries(rankd PRIVATE rk_io)

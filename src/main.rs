fn main() -> std::process::ExitCode {
    keelson::run()
}
